"""Layers that hold other layers, or parameters."""

from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any

from fleet._core import Parameter
from fleet.nn.layer.layers import Layer


class Sequential(Layer):
    """Calls its layers in turn. They are given as they are, or as pairs of a name and a layer."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        for number, given in enumerate(layers):
            is_named = isinstance(given, list | tuple)
            if is_named and not (len(given) == 2 and isinstance(given[0], str)):
                raise TypeError("Sequential takes layers, or pairs of a name and a layer")
            self.add_sublayer(*(given if is_named else (str(number), given)))

    def __getitem__(self, name: int | str | slice) -> Any:
        if isinstance(name, str):
            return self._sub_layers[name]
        chosen = list(self)[name]
        return type(self)(*chosen) if isinstance(name, slice) else chosen

    def _key(self, name: int | str) -> str:
        is_new = isinstance(name, str) or name >= len(self)
        return str(name) if is_new else list(self._sub_layers)[int(name)]

    def __setitem__(self, name: int | str, layer: Layer) -> None:
        self.add_sublayer(self._key(name), layer)

    def __delitem__(self, name: int | str) -> None:
        del self._sub_layers[self._key(name)]

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sub_layers.values())

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input


class LayerList(Layer):
    """A list whose layers are registered under their positions."""

    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(() if sublayers is None else sublayers)

    def _replace_all(self, layers: list[Layer]) -> None:
        self._sub_layers = OrderedDict()
        self.extend(layers)

    def __getitem__(self, idx: int | slice) -> Any:
        chosen = list(self)[idx]
        return LayerList(chosen) if isinstance(idx, slice) else chosen

    def __setitem__(self, idx: int, sublayer: Layer) -> None:
        self.add_sublayer(list(self._sub_layers)[idx], sublayer)

    def __delitem__(self, idx: int | slice) -> None:
        layers = list(self)
        del layers[idx]
        self._replace_all(layers)

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sub_layers.values())

    def append(self, sublayer: Layer) -> "LayerList":
        self.add_sublayer(str(len(self)), sublayer)
        return self

    def extend(self, sublayers: Iterable[Layer]) -> "LayerList":
        for sublayer in list(sublayers):
            self.append(sublayer)
        return self

    def insert(self, index: int, sublayer: Layer) -> None:
        layers = list(self.append(sublayer))[:-1]
        layers.insert(index, sublayer)
        self._replace_all(layers)


class LayerDict(Layer):
    """A dict whose layers are registered under their keys."""

    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        self.update(() if sublayers is None else sublayers)

    def __getitem__(self, key: str) -> Any:
        return self._sub_layers[key]

    def __setitem__(self, key: str, sublayer: Layer) -> None:
        self.add_sublayer(key, sublayer)

    def __delitem__(self, key: str) -> None:
        del self._sub_layers[key]

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._sub_layers)

    def __contains__(self, key: str) -> bool:
        return key in self._sub_layers

    def clear(self) -> None:
        self._sub_layers.clear()

    def pop(self, key: str) -> Any:
        return self._sub_layers.pop(key)

    def keys(self) -> KeysView[str]:
        return self._sub_layers.keys()

    def items(self) -> ItemsView[str, Any]:
        return self._sub_layers.items()

    def values(self) -> ValuesView[Any]:
        return self._sub_layers.values()

    def update(self, sublayers: "Mapping[str, Layer] | LayerDict | Iterable[Any]") -> None:
        for key, layer in dict(sublayers).items():
            self.add_sublayer(key, layer)


class ParameterList(Layer):
    """A list whose parameters are registered under their positions."""

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        for parameter in () if parameters is None else parameters:
            self.append(parameter)

    def __getitem__(self, idx: int) -> Any:
        return list(self)[idx]

    def __setitem__(self, idx: int, param: Parameter) -> None:
        self.add_parameter(list(self._parameters)[idx], param)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parameters.values())

    def append(self, parameter: Parameter) -> "ParameterList":
        self.add_parameter(str(len(self)), parameter)
        return self
