#pragma once

// What streams and kernels need of graphs.

#include "tests/runtime/cuda/standins/streams.h"

namespace fleet::standin {

/// Adds a node after the frontier of a capturing stream.
void capture(CUstream stream, Operation operation);

/// The device function cudaGraphSetConditional.
void setCondition(uint64_t handle, unsigned value, Footprint &touched);

}  // namespace fleet::standin
