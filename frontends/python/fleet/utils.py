from fleet._core import unique_name
from fleet._core.applications import Downloader
