#pragma once

// Streams run their work at once, unless they capture it into a graph.

#include "tests/runtime/cuda/standins/driver.h"
#include "tests/runtime/cuda/standins/races.h"

namespace fleet::standin {

struct Operation {
  std::string name;
  std::function<void(Footprint &)> run;  ///< Does the work and notes what it touched.
  bool copiesHostMemory = false;

  Footprints operator()() const;
};

struct Capture {
  CUgraph graph;
  uint64_t id;
  std::vector<CUstream> streams;  ///< The first began it.
  bool isInvalid = false;
};

/// How far a stream has got: among running work, and in the graph that it captures.
struct Position {
  Clock clock;
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> frontier;

  void dependOn(const std::vector<CUgraphNode> &nodes);
};

/// Runs or captures the operation.
void submit(CUstream stream, Operation operation);

/// Runs work as the next operation of a stream that is not capturing.
void runInStream(CUstream stream, const std::function<Footprints()> &work);

}  // namespace fleet::standin

struct CUstream_st : fleet::standin::Handle, fleet::standin::Position {
  int number = 0;
  std::mutex running;  ///< Taken before the driver's lock.
};
