// Every op, for the reference manual.

include "ir/program_ops.td"
include "ir/math_ops.td"
include "ir/tensor_ops.td"
include "ir/index_ops.td"
include "ir/network_ops.td"
include "ir/update_ops.td"
include "ir/distributed_ops.td"
include "ir/table_ops.td"
include "ir/sequence_ops.td"
include "ir/control_ops.td"
include "ir/mesh_ops.td"
