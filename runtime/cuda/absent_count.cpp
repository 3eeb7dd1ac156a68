// A build without CUDA sees no GPU.

#include "runtime/cuda/gpus.h"

int fleet::runtime::countGpus() { return 0; }
