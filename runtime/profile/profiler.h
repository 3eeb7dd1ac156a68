#pragma once

#include <list>

#include "runtime/core/executable.h"
#include "runtime/distributed/roles/process_id.h"
#include "runtime/profile/track.h"

namespace fleet::profile {

/// Records one process of a job, with a track for each device.
class Profiler {
 public:
  /// Watches executables that have not run yet, and must outlive their steps. The first `skipped`
  /// steps count only if there are no more.
  Profiler(const plan::Plan &plan, runtime::ProcessId self,
           std::span<const std::unique_ptr<runtime::Executable>> devices, std::int64_t skipped);

  /// That of the first device, which runs on the process's own thread. Null without a profiler.
  [[nodiscard]] static Track *trackOf(Profiler *profiler) {
    return profiler != nullptr ? &profiler->tracks_.front() : nullptr;
  }

  [[nodiscard]] int devices() const { return static_cast<int>(tracks_.size()); }

  /// The step lasts as long as the span. It does nothing without a profiler.
  [[nodiscard]] static Track::Span beginStep(Profiler *profiler);
  void stop();
  /// With the last `mostCalls` of each device.
  [[nodiscard]] Recording record(std::size_t mostCalls) const;

 private:
  [[nodiscard]] Memory memory() const;

  const plan::Plan &plan_;
  runtime::ProcessId self_;
  runtime::Executable &first_;
  std::list<Track> tracks_;
  std::int64_t skipped_;
  std::int64_t steps_ = 0;
};

}  // namespace fleet::profile
