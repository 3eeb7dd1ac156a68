from fleet._core.applications import Downloader
from fleet.utils import unique_name
