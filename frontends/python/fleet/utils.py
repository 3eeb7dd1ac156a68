from fleet._core.applications import Downloader
