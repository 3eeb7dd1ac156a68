#pragma once

#include "runtime/distributed/cluster/message.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::runtime {

/// The block that `values` are for. Throws unless the job has that block on `server`.
[[nodiscard]] inline const plan::Block &blockOf(const protocol::BlockValues &values,
                                                const plan::Job &job, int server) {
  const auto index = static_cast<int>(values.block());
  if (index < 0 || index >= job.blocks_size() || job.blocks(index).server() != server)
    fail("a message has values for block {}, which is not on server {}", values.block(), server);
  return job.blocks(index);
}

}  // namespace fleet::runtime
