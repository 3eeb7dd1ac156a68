"""Paddle 2's functions of tensors, with a module for each family."""

import typing

from fleet.tensor import _in_place
from fleet.tensor.attribute import *
from fleet.tensor.creation import *
from fleet.tensor.indexing import *
from fleet.tensor.linalg import *
from fleet.tensor.logic import *
from fleet.tensor.manipulation import *
from fleet.tensor.math import *
from fleet.tensor.random import *
from fleet.tensor.search import *
from fleet.tensor.stat import *

for _name in _in_place.NAMES.split():
    globals()[_name + "_"] = _in_place.not_in_place(_name, globals()[_name])

if not typing.TYPE_CHECKING:
    # What the families define, without what they import.
    __all__ = [
        name
        for name, value in globals().items()
        if getattr(value, "__module__", "").startswith("fleet.tensor.")
        and not value.__module__.startswith("fleet.tensor._")
        and not name.startswith("_")
    ]
