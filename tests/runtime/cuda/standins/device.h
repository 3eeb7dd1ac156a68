// What the stand-in for the CUDA driver offers to the stand-ins for the libraries above it.
// Device memory is ordinary host memory, so their work reads and writes it directly.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace fleet::standin {

/// Bytes of device or pinned memory. An empty range is ignored.
struct Range {
  const void *begin;
  std::size_t bytes;
};

/// Checks that the ranges lie in allocations, then runs `work` in stream order, or records it if
/// the stream is capturing, to be replayed at each launch of the graph. `work` may block.
void enqueue(CUstream stream, std::string name, std::vector<Range> reads, std::vector<Range> writes,
             std::function<void()> work);

bool isCapturing(CUstream stream);
/// As a call does that a capture forbids. Ending the capture then fails, and destroys its graph.
void invalidateCapture(CUstream stream);

/// The device of the calling thread's context; a violation if there is none.
int currentDevice();

int deviceOf(CUstream stream);

/// Prints "stand-in: ..." to stderr and ends the process with status 3.
[[noreturn]] void violation(std::string_view what);

/// Appends a line to the file $FLEET_STANDIN_LOG.<pid>, if that variable is set.
void record(std::string_view line);

/// An integer from the environment.
long setting(const char *name, long otherwise);

}  // namespace fleet::standin
#pragma GCC visibility pop
