"""The data sets of `train_from_dataset`, with Paddle's settings."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from fleet import _core, _missing
from fleet._core import DatasetBase
from fleet.distributed.fleet.base.util_factory import UtilBase

_SETTERS = {
    "batch_size": "set_batch_size",
    "thread_num": "set_thread",
    "use_var": "set_use_var",
    "pipe_command": "set_pipe_command",
}
# These tune Paddle's queues and messages, or choose between LoD and padded slots.
_NEEDLESS = {"input_type", "queue_num", "fleet_send_batch_size", "fleet_send_sleep_seconds"}
# The values that ask for nothing, and what to do in place of any other.
_LOCAL = "download the files first, as utils.Downloader does"
_NO_IDS = "let pipe_command write only the slots"
_UNSUPPORTED: dict[str, tuple[tuple[Any, ...], str]] = {
    "fs_name": (("", None), _LOCAL),
    "fs_ugi": (("", None), _LOCAL),
    "download_cmd": (("cat",), _LOCAL),
    "data_feed_type": (("MultiSlotDataFeed", "MultiSlotInMemoryDataFeed"), "see set_format"),
    "merge_size": ((-1, 0), "merge the lines in pipe_command"),
    "parse_ins_id": ((False,), _NO_IDS),
    "parse_content": ((False,), _NO_IDS),
    "fea_eval": ((False,), "shuffle the slot in pipe_command"),
    "use_ps_gpu": ((False,), "tables are in the memory of the hosts"),
}


def _update_settings(self: DatasetBase, **kwargs: Any) -> None:
    for name, value in kwargs.items():
        if name in _SETTERS:
            if name != "use_var" or len(value) > 0:
                getattr(self, _SETTERS[name])(value)
        elif name in _UNSUPPORTED:
            harmless, advice = _UNSUPPORTED[name]
            if value not in harmless:
                raise ValueError(f"Fleet's data sets do not support {name}={value!r}; {advice}")
        elif name not in _NEEDLESS:
            raise TypeError(f"a data set has no setting '{name}'")


def _init(
    self: DatasetBase,
    batch_size: int = 1,
    thread_num: int = 1,
    use_var: Sequence[_core.Variable] = (),
    pipe_command: str = "cat",
    **kwargs: Any,
) -> None:
    given = dict(zip(_SETTERS, (batch_size, thread_num, use_var, pipe_command), strict=True))
    _update_settings(self, **given, **kwargs)


def _setter(self: DatasetBase, name: str) -> Any:
    """Paddle 1 has a `set_` method for each setting, and Paddle 2 has it as `_set_`."""
    public = name.removeprefix("_")
    if public in _SETTERS.values():
        return getattr(self, public)
    if public == "set_hdfs_config":
        return lambda fs_name, fs_ugi: _update_settings(self, fs_name=fs_name, fs_ugi=fs_ugi)
    setting = public.removeprefix("set_")
    if setting != public and (setting in _NEEDLESS or setting in _UNSUPPORTED):
        return lambda value: _update_settings(self, **{setting: value})
    raise _missing.attribute_error(type(self).__name__, name, dir(self))


class QueueDataset(_core.QueueDataset):
    init = _init
    __getattr__ = _setter


class InMemoryDataset(_core.InMemoryDataset):
    init = _init
    update_settings = _init_distributed_settings = _update_settings
    __getattr__ = _setter
    _preload: Future[None] | None = None

    def load_into_memory(self, is_shuffle: bool = False) -> None:
        self.wait_preload_done()
        super().load_into_memory()
        if is_shuffle:
            self.local_shuffle()

    def preload_into_memory(self, thread_num: int | None = None) -> None:
        """Loads in the background. Leave the data set alone until `wait_preload_done`."""
        if thread_num is not None:
            raise ValueError("a data set loads with its own threads; give thread_num to init")
        self.wait_preload_done()
        pool = ThreadPoolExecutor(1)
        self._preload = pool.submit(super().load_into_memory)
        pool.shutdown(wait=False)

    def wait_preload_done(self) -> None:
        preload, self._preload = self._preload, None
        if preload is not None:
            preload.result()

    def release_memory(self) -> None:
        self.wait_preload_done()
        super().release_memory()

    def global_shuffle(
        self, fleet: object = None, thread_num: int = 12, *, seed: int | None = None
    ) -> None:
        """A process is in one job, and sends its rows in one exchange, which needs no threads."""
        self.wait_preload_done()
        super().global_shuffle(seed=seed)

    def get_memory_data_size(self, fleet: object = None) -> int:
        """This trainer's rows or, with `fleet`, those of all trainers, who must all call it."""
        self.wait_preload_done()
        own = super().get_memory_data_size()
        return own if fleet is None else int(UtilBase().all_reduce(own))

    get_shuffle_data_size = get_memory_data_size
