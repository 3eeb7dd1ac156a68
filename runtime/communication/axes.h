#pragma once

// The connections of a mesh. Each axis, and each direction between two stages, is a ring.

#include "runtime/core/binding.h"
#include "runtime/distributed/cluster/cluster.h"

namespace fleet::runtime {

/// Opens the rings of the mesh. All trainers must make this call together.
void openMesh(Cluster &cluster, const plan::Job &job);
/// Waits until the other stages have taken what this stage has handed over.
void awaitHandOvers(Cluster &cluster, const plan::Job &job);

/// The ring of a collective or an await. Zero stands for the process's own group.
[[nodiscard]] unsigned ringOf(const plan::Step &step);
/// The ring of the step's axis.
[[nodiscard]] Ring &axisOf(const plan::Step &step, const Peers &peers);
/// Returns the group of a collective that runs at once, after the group's earlier collectives end.
[[nodiscard]] Group &membersOf(const plan::Step &step, const Peers &peers);

[[nodiscard]] Action bindHandOver(const BoundStep &bound);

}  // namespace fleet::runtime
