#pragma once

#include <deque>
#include <optional>
#include <set>
#include <thread>

#include "runtime/core/executable.h"
#include "runtime/distributed/roles/process_id.h"
#include "runtime/plan/holding.h"
#include "runtime/profile/track.h"

namespace fleet::profile {

/// Records the steps of one process, with a track for each device.
class Profiler {
 public:
  /// The first `skipped` steps are left out, unless the process takes no further step.
  Profiler(runtime::ProcessId self, std::int64_t skipped);

  /// Times a function that has not run yet, with an executable for each device.
  void watch(std::span<const std::unique_ptr<runtime::Executable>> devices, const plan::Job &job,
             const plan::Holdings &holdings);
  /// Stops watching a function, given by its first device's executable. Call it if the function is
  /// destroyed before the last record().
  void forget(runtime::Executable &first);

  /// The track of the first device. It is null without a profiler, and on any thread but the thread
  /// that began the last step.
  [[nodiscard]] static Track *trackOf(Profiler *profiler);

  [[nodiscard]] int devices() const { return static_cast<int>(tracks_.size()); }
  [[nodiscard]] std::int64_t steps() const { return steps_; }

  /// Begins a step, which lasts as long as the returned span. Does nothing without a profiler.
  [[nodiscard]] static Track::Span beginStep(Profiler *profiler);
  /// Counts the time until the next step as waiting for data. A script makes its batch then.
  void awaitScript();
  void stop();
  /// The recording holds the last `mostCalls` of each device.
  [[nodiscard]] Recording record(std::size_t mostCalls) const;

 private:
  /// The memory of the function that needs the most.
  [[nodiscard]] Memory memory() const;

  runtime::ProcessId self_;
  std::deque<Track> tracks_;
  /// The first device's executable of each watched function.
  std::vector<runtime::Executable *> functions_;
  std::set<std::string, std::less<>> parameters_;
  Memory forgotten_;
  std::atomic<std::thread::id> stepper_;
  std::optional<Track::Span> script_;
  std::int64_t skipped_;
  std::int64_t steps_ = 0;
};

/// The calls that a trace holds for all devices of a job. They take about 15 MB.
constexpr std::int64_t kTracedCalls = 1 << 17;

}  // namespace fleet::profile
