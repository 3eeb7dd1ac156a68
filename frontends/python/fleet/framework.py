"""`paddle.framework`."""

from fleet._core import CPUPlace, CUDAPlace, ParamAttr, seed
from fleet._pickles import load, save
from fleet.fluid import core
from fleet.fluid.framework import Block, Parameter, Program, Variable, in_dygraph_mode

in_dynamic_mode = in_dygraph_mode
