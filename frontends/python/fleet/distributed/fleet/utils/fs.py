"""Paddle's client of the local file system."""

import shutil
from os import PathLike
from pathlib import Path

_Path = str | PathLike[str]

FSFileExistsError = FileExistsError
FSFileNotExistsError = FileNotFoundError


class LocalFS:
    def ls_dir(self, fs_path: _Path) -> tuple[list[str], list[str]]:
        """The names of the folders and of the files. Both are empty if the path does not exist."""
        entries = sorted(Path(fs_path).iterdir()) if self.is_exist(fs_path) else []
        return (
            [entry.name for entry in entries if entry.is_dir()],
            [entry.name for entry in entries if not entry.is_dir()],
        )

    def list_dirs(self, fs_path: _Path) -> list[str]:
        return self.ls_dir(fs_path)[0]

    def is_file(self, fs_path: _Path) -> bool:
        return Path(fs_path).is_file()

    def is_dir(self, fs_path: _Path) -> bool:
        return Path(fs_path).is_dir()

    def is_exist(self, fs_path: _Path) -> bool:
        return Path(fs_path).exists()

    def need_upload_download(self) -> bool:
        return False

    def mkdirs(self, fs_path: _Path) -> None:
        Path(fs_path).mkdir(parents=True, exist_ok=True)

    def touch(self, fs_path: _Path, exist_ok: bool = True) -> None:
        """Leaves the time of a file that exists as it is."""
        if not (exist_ok and self.is_exist(fs_path)):
            Path(fs_path).touch(exist_ok=False)

    def delete(self, fs_path: _Path) -> None:
        # Path("") would be the working folder.
        if not str(fs_path):
            return
        if self.is_dir(fs_path) and not Path(fs_path).is_symlink():
            shutil.rmtree(fs_path)
        else:
            Path(fs_path).unlink(missing_ok=True)

    def rename(self, fs_src_path: _Path, fs_dst_path: _Path) -> None:
        Path(fs_src_path).rename(fs_dst_path)

    def mv(
        self, src_path: _Path, dst_path: _Path, overwrite: bool = False, test_exists: bool = False
    ) -> None:
        """As in Paddle, both paths are tested whatever `test_exists` says."""
        if not self.is_exist(src_path):
            raise FileNotFoundError(f"cannot move {src_path}, which does not exist")
        if overwrite:
            self.delete(dst_path)
        if self.is_exist(dst_path):
            raise FileExistsError(f"cannot move {src_path} to {dst_path}, which exists")
        self.rename(src_path, dst_path)
