#pragma once

#include <future>

#include "tools/fleetrun/system.h"

namespace fleet::launch {

/// Copies a child's output both to its log and to one of fleetrun's own streams. Each Tee has a
/// thread to itself, so a reader that stalls holds up that child and never the supervisor.
class Tee {
 public:
  /// Both descriptors must stay open for as long as the process lives.
  Tee(int log, int stream);

  /// The descriptor that the child writes to.
  [[nodiscard]] int input() const { return input_.get(); }

  /// Starts copying. Call it when all children have been forked.
  void start();

  /// Whether all writers have gone and all they wrote has been copied.
  [[nodiscard]] bool drained() const;

 private:
  int log_;
  int stream_;
  Descriptor input_{-1};
  Descriptor output_{-1};
  std::future<void> done_;
};

}  // namespace fleet::launch
