// For a build without CUDA.

#include "runtime/cuda/gpus.h"

int fleet::runtime::countGpus() { return 0; }
