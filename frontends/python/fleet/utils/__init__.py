from fleet._core.applications import Downloader
from fleet.utils import unique_name
from fleet.utils.layers_utils import flatten, is_sequence, map_structure, pack_sequence_as
