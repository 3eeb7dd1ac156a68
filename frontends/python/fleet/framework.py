"""`paddle.framework`."""

from fleet import _core
from fleet._core import CPUPlace, CUDAPlace, ParamAttr
from fleet._pickles import load, save
from fleet.fluid import core
from fleet.fluid.framework import Block, Parameter, Program, Variable, in_dygraph_mode

in_dynamic_mode = in_dygraph_mode


def seed(seed: float) -> None:
    """Seeds the default main program, and those that are made later. A fraction is dropped."""
    _core.seed(int(seed))
