"""The base of the layers that are one function with fixed settings."""

from collections.abc import Callable, Sequence
from typing import Any

from fleet.nn.layer.layers import Layer

Name = str | None
# One number for all dimensions, or one for each.
Ints = int | Sequence[int]
Padding = str | int | Sequence[Any]


class Applied(Layer):
    """Calls `function` with the inputs, and with each of `settings` as a keyword.

    The settings become attributes, so a script can read and change them. A constructor passes its
    `locals()`. With `has_mode`, the function also gets `training`.
    """

    def __init__(
        self, function: Callable[..., Any], settings: dict[str, Any], has_mode: bool = False
    ) -> None:
        super().__init__()
        self._function, self._has_mode = function, has_mode
        self._settings = [name for name in settings if name not in ("self", "__class__")]
        for name in self._settings:
            setattr(self, name, settings[name])

    def forward(self, *inputs: Any, **options: Any) -> Any:
        if not inputs and "input" in options:  # Some functions call their first input `x`.
            inputs = (options.pop("input"),)
        if self._has_mode:
            options["training"] = self.training
        settings = {name: getattr(self, name) for name in self._settings}
        return self._function(*inputs, **settings, **options)

    def extra_repr(self) -> str:
        settings = {name: getattr(self, name) for name in self._settings}
        return ", ".join(f"{name}={value}" for name, value in settings.items() if value is not None)
