"""Where some scripts find `core`."""

from fleet._core import ParamAttr, Variable, default_main_program
from fleet.fluid import core
from fleet.fluid.framework import in_dygraph_mode
