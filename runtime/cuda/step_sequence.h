#pragma once

#include "runtime/cuda/graph.h"
#include "runtime/cuda/nccl_link.h"
#include "runtime/cuda/stream_schedule.h"
#include "runtime/profile/track.h"

namespace fleet::runtime::cuda {

/// Steps as the host issues them: graphs on the compute stream, collectives beside them, and the
/// steps that only the host can carry out. Only the last kind waits for the GPU.
///
/// Collectives stay outside graphs. NCCL requires all ranks to capture and replay alike, which
/// ranks that fetch different results do not, and it cannot abort while a graph refers to it.
class StepSequence {
 public:
  /// What a sequence needs to bind its steps.
  struct Context {
    Gpu &gpu;
    GraphBuilder &graphs;
    Scratch &hostScratch;
    Scope &scope;
    const Placement &placement;
    const Peers &peers;
    NcclLink *link;  ///< Null if the function has no collective.
    const plan::Function &function;
    /// The profiler's track. If it is not null, each step is issued and awaited on its own.
    profile::Track *track;
  };

  StepSequence(const Context &context, Steps::const_iterator begin, Steps::const_iterator end);

  void run(const Peers &peers, NcclLink *link) const;

 private:
  using Command = std::function<void(const Peers &, NcclLink *)>;

  static Command bindHostStep(const Context &context, const PlacedStep &placed);
  static Command bindBranch(const Context &context, const PlacedStep &placed);
  static Command bindLoop(const Context &context, const PlacedStep &placed);
  /// Binds some of the steps that `placed` holds.
  static StepSequence bindInner(const Context &context, const PlacedStep &placed,
                                const Steps &steps);

  CUstream compute_;
  std::vector<Command> commands_;
  std::optional<StreamSchedule> schedule_;
};

}  // namespace fleet::runtime::cuda
