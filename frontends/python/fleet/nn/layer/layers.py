"""The base of all layers, which keeps their parameters, buffers and sublayers by name."""

import itertools
import re
import textwrap
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from numpy.typing import DTypeLike

from fleet import _parameters
from fleet._core import Initializer, Parameter, Variable, layers, tensors
from fleet._param_attr import Attr, to_attr
from fleet.tensor._arguments import dtype_name, place
from fleet.utils import unique_name

_Self = TypeVar("_Self", bound="Layer")
_Given = TypeVar("_Given")
_Hooks = OrderedDict[int, Callable[..., Any]]

_WORD_START = re.compile(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")
_TABLES = ("_parameters", "_sub_layers", "_buffers")

# Why Fleet's layers lack these methods of Paddle's.
_LACKING = {
    "clear_gradients": "; Fleet has no dynamic mode, and each step computes its gradients anew",
    **dict.fromkeys(
        ("to", "astype", "float", "float16", "bfloat16"),
        "; in Fleet, the Executor chooses the device, and a parameter keeps its first type",
    ),
    **dict.fromkeys(("create_tensor", "create_variable"), "; use static.create_global_var"),
}


class HookRemoveHelper:
    _keys = itertools.count()

    def __init__(self, hooks: _Hooks, hook: Callable[..., Any]) -> None:
        self._hooks, self._key = hooks, next(self._keys)
        hooks[self._key] = hook

    def remove(self) -> None:
        self._hooks.pop(self._key, None)


def wrong(why: str, kind: type[Exception] = ValueError) -> Exception:
    """An error that begins with the user's line."""
    return kind(f"{place()}: {why}")


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Layer:
    """A part of a model. Making one declares its parameters, and calling it adds ops.

    Both go to the default main program.
    """

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike = "float32") -> None:
        self._parameters: OrderedDict[str, Parameter | None] = OrderedDict()
        self._sub_layers: OrderedDict[str, Any] = OrderedDict()
        self._buffers: OrderedDict[str, Variable | None] = OrderedDict()
        self._unsaved_buffers: set[str] = set()
        self._forward_pre_hooks: _Hooks = OrderedDict()
        self._forward_post_hooks: _Hooks = OrderedDict()
        self._state_dict_hooks: _Hooks = OrderedDict()
        self._full_name = unique_name.generate(
            name_scope or _WORD_START.sub("_", type(self).__name__).lower()
        )
        self._dtype = dtype
        self.training = True

    def full_name(self) -> str:
        """Such as `linear_0`. The names of the layer's parameters begin with it."""
        return self._full_name

    # Calling

    def forward(self, *inputs: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no method `forward`")

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        for hook in list(self._table("_forward_pre_hooks").values()):
            if (changed := hook(self, inputs)) is not None:
                inputs = changed if isinstance(changed, tuple) else (changed,)
        outputs = self.forward(*inputs, **options)
        for hook in list(self._forward_post_hooks.values()):
            if (changed := hook(self, inputs, outputs)) is not None:
                outputs = changed
        return outputs

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookRemoveHelper:
        """`hook(layer, inputs)` may return other inputs."""
        return HookRemoveHelper(self._forward_pre_hooks, hook)

    def register_forward_post_hook(self, hook: Callable[..., Any]) -> HookRemoveHelper:
        """`hook(layer, inputs, outputs)` may return other outputs."""
        return HookRemoveHelper(self._forward_post_hooks, hook)

    def train(self) -> None:
        """Sets the mode of later calls. The ops that the program has already stay as they are."""
        for layer in self.sublayers(include_self=True):
            layer.training = True

    def eval(self) -> None:
        """Later calls drop nothing out, and normalise by the running statistics."""
        for layer in self.sublayers(include_self=True):
            layer.training = False

    def apply(self: _Self, fn: Callable[["Layer"], object]) -> _Self:
        """Calls `fn` on each layer, after it has been called on that layer's children."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Adding parts

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: Attr = None,
        dtype: DTypeLike | None = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
    ) -> Any:
        """A new Parameter, or None if `attr` is False. Assign it to an attribute to register it."""
        self._table("_parameters")
        if attr is False:
            return None
        own = to_attr(attr)
        own.name = own.name or unique_name.generate(self._full_name + (".b" if is_bias else ".w"))
        return layers.create_parameter(
            shape, dtype_name(dtype), None, own, is_bias, default_initializer
        )

    def add_parameter(self, name: str, parameter: _Given) -> _Given:
        self._add("_parameters", name, parameter, Parameter)
        return parameter

    def register_buffer(self, name: str, tensor: Variable | None, persistable: bool = True) -> None:
        """Adds a Variable that is not trained. With `persistable`, `state_dict` lists it."""
        self._add("_buffers", name, tensor, Variable)
        (self._unsaved_buffers.discard if persistable else self._unsaved_buffers.add)(name)

    def add_sublayer(self, name: str, sublayer: _Given) -> _Given:
        if not isinstance(sublayer, Layer | None):
            raise TypeError(f"the sublayer '{name}' must be a Layer or None, not {sublayer!r}")
        self._table("_sub_layers")[name] = sublayer
        return sublayer

    def _table(self, name: str) -> Any:
        if name not in vars(self):
            raise wrong(f"{type(self).__name__}.__init__ must first call super().__init__()")
        return vars(self)[name]

    def _add(self, table: str, name: str, value: object, kind: type) -> None:
        entries = self._table(table)
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, not {name!r}")
        if not name or "." in name:
            raise KeyError(f"'{name}' cannot be the name of an attribute")
        if name not in entries and name in dir(self):
            raise KeyError(f"{type(self).__name__} already has an attribute '{name}'")
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"'{name}' must be a {kind.__name__} or None, not {value!r}")
        entries[name] = value

    def _table_with(self, name: str) -> str | None:
        return next((table for table in _TABLES if name in vars(self).get(table, ())), None)

    def __getattr__(self, name: str) -> Any:
        if table := self._table_with(name):
            return vars(self)[table][name]
        if hasattr(type(self), name):  # A property has raised an AttributeError, which says why.
            return super().__getattribute__(name)
        raise AttributeError(
            f"'{type(self).__name__}' object has no attribute '{name}'" + _LACKING.get(name, "")
        )

    def __setattr__(self, name: str, value: Any) -> None:
        table = self._table_with(name)
        if isinstance(getattr(type(self), name, None), property):
            super().__setattr__(name, value)
        elif isinstance(value, Parameter | Layer):
            wanted = "_parameters" if isinstance(value, Parameter) else "_sub_layers"
            if table and table != wanted:
                delattr(self, name)
            vars(self).pop(name, None)
            self._table(wanted)[name] = value
        elif table is None:
            super().__setattr__(name, value)
        elif value is None:
            vars(self)[table][name] = None
        elif table == "_buffers" and isinstance(value, Variable):
            self._assign_buffer(name, value)
        else:
            kind = {"_parameters": "Parameter", "_sub_layers": "Layer", "_buffers": "Variable"}
            raise TypeError(f"'{name}' can be set to a {kind[table]} or None, not to {value!r}")

    def _assign_buffer(self, name: str, value: Variable) -> None:
        if (buffer := self._buffers[name]) is None:
            self._buffers[name] = value
        else:
            tensors.assign(buffer, value)

    def __delattr__(self, name: str) -> None:
        if table := self._table_with(name):
            del vars(self)[table][name]
            self._unsaved_buffers.discard(name)
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        tables = (vars(self).get(table, ()) for table in _TABLES)
        return [*super().__dir__(), *map(str, itertools.chain(*tables))]

    # Listing parts

    def named_children(self) -> Iterator[tuple[str, "Layer"]]:
        seen = set()
        for name, layer in self._sub_layers.items():
            if layer is not None and id(layer) not in seen:
                seen.add(id(layer))
                yield name, layer

    def children(self) -> Iterator["Layer"]:
        return (layer for _, layer in self.named_children())

    def named_sublayers(
        self, prefix: str = "", include_self: bool = False, layers_set: set["Layer"] | None = None
    ) -> Iterator[tuple[str, "Layer"]]:
        """Each layer once, before its own sublayers. Those in `layers_set` are left out."""
        seen = set() if layers_set is None else layers_set
        if include_self and self not in seen:
            seen.add(self)
            yield prefix, self
        for name, child in self.named_children():
            yield from child.named_sublayers(_joined(prefix, name), True, seen)

    def sublayers(self, include_self: bool = False) -> list["Layer"]:
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def _named_variables(self, table: str, prefix: str, deep: bool) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, layer in self.named_sublayers(prefix, True) if deep else [(prefix, self)]:
            for name, variable in layer._table(table).items():
                if variable is not None and variable.name not in seen:
                    seen.add(variable.name)
                    yield _joined(path, name), variable

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_variables("_parameters", prefix, include_sublayers)

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        return [each for _, each in self.named_parameters(include_sublayers=include_sublayers)]

    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True
    ) -> Iterator[tuple[str, Variable]]:
        return self._named_variables("_buffers", prefix, include_sublayers)

    def buffers(self, include_sublayers: bool = True) -> list[Variable]:
        return [each for _, each in self.named_buffers(include_sublayers=include_sublayers)]

    def extra_repr(self) -> str:
        """What `repr` shows besides the sublayers."""
        return ""

    def __repr__(self) -> str:
        extra = self.extra_repr()
        parts = [f"({name}): {layer!r}" for name, layer in self._sub_layers.items()]
        if parts or "\n" in extra:
            extra = "\n" + textwrap.indent("\n".join(filter(None, [extra, *parts])), "  ") + "\n"
        return f"{type(self).__name__}({extra})"

    # Values

    def register_state_dict_hook(self, hook: Callable[..., Any]) -> HookRemoveHelper:
        """`hook(state_dict)` may return another dict."""
        return HookRemoveHelper(self._state_dict_hooks, hook)

    def state_dict(
        self,
        destination: dict[str, Variable] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
    ) -> dict[str, Variable]:
        """The parameters and persistable buffers by their paths, such as `encoder.weight`."""
        state = OrderedDict() if destination is None else destination
        buffers = [each for each in self._buffers.items() if each[0] not in self._unsaved_buffers]
        for name, variable in [*self._parameters.items(), *buffers]:
            if variable is not None:
                state[structured_name_prefix + name] = variable
        for name, layer in self._sub_layers.items() if include_sublayers else ():
            if layer is not None:
                state = layer.state_dict(state, True, f"{structured_name_prefix}{name}.", use_hook)
        for hook in self._state_dict_hooks.values() if use_hook else ():
            if (changed := hook(state)) is not None:
                state = changed
        return state

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Sets values in the global scope, and returns the missing and the unexpected keys.

        A key is a path or, without `use_structured_name`, a parameter's name. A value is an array,
        or another parameter. One that is missing or has another shape is skipped with a warning.
        """
        missing, matched = [], {}
        for path, variable in self.state_dict(use_hook=False).items():
            key = path if use_structured_name else variable.name
            values = _parameters.as_values(state_dict[key]) if key in state_dict else None
            if values is not None and values.shape == variable.shape:
                matched[key] = _parameters.stored(variable), values
                continue
            missing.append(key)
            why = "the dict has no such key"
            if values is not None:
                why = f"it has shape {list(variable.shape)}, not {list(values.shape)}"
            warnings.warn(f"'{key}' is not loaded: {why}", stacklevel=3)
        for tensor, values in matched.values():
            tensor.set(values)
        return missing, [key for key in state_dict if key not in matched]

    set_dict = load_dict = set_state_dict
