#pragma once

#include "runtime/executor/binding.h"
#include "runtime/fail.h"

namespace fleet::runtime {

template <typename T>
T &require(T *connection) {
  if (connection == nullptr) fail("the program communicates, but this process is in no job");
  return *connection;
}

/// Whether the step, or one inside it, needs other processes.
[[nodiscard]] bool communicates(const plan::Step &step);

/// Binds a collective, a send or a receive.
[[nodiscard]] Action bindCommunication(const BoundStep &bound);
[[nodiscard]] Action bindAllReduce(const BoundStep &bound);
[[nodiscard]] Action bindAwait(const BoundStep &bound);

}  // namespace fleet::runtime
