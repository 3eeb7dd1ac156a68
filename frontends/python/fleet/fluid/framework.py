from fleet._core import Parameter, unique_name
from fleet.fluid import core
from fleet.fluid.core import is_compiled_with_cuda
from fleet.static import (
    Program,
    Variable,
    cpu_places,
    cuda_places,
    default_main_program,
    default_startup_program,
    device_guard,
    name_scope,
    program_guard,
)
from fleet.static._program import Block


def in_dygraph_mode() -> bool:
    return False
