#include "runtime/profile/profiler.h"

#include "runtime/base/files.h"
#include "runtime/tables/hash_table.h"
#include "runtime/tables/steps.h"

namespace fleet::profile {
namespace {

/// Reads the peak from /proc, since getrusage() would also count the parent process's peak.
std::int64_t peakResidentBytes() {
  constexpr std::string_view kKey = "VmHWM:";
  const std::string status = readFile("/proc/self/status");
  const std::size_t at = status.find(kKey);
  return at == std::string::npos ? 0 : std::stoll(status.substr(at + kKey.size())) << 10;
}

std::int64_t tableBytes(Scope &scope) {
  std::size_t bytes = 0;
  for (const std::string &name : scope.table_names()) {
    if (auto *rows = runtime::tableIn(scope, name).ownRows()) bytes += rows->bytes();
  }
  return static_cast<std::int64_t>(bytes);
}

}  // namespace

Profiler::Profiler(runtime::ProcessId self, std::int64_t skipped)
    : self_(self), tracks_(1), skipped_(skipped) {}

void Profiler::watch(std::span<const std::unique_ptr<runtime::Executable>> devices,
                     const plan::Job &job, const plan::Holdings &holdings) {
  while (tracks_.size() < devices.size()) tracks_.emplace_back();
  for (std::size_t device = 0; device < devices.size(); ++device) {
    tracks_[device].setRemoteTables(!self_.server && job.servers() > 0 &&
                                    job.async().geo_steps() == 0);
    devices[device]->reportTo(tracks_[device]);
  }
  functions_.push_back(devices.front().get());
  for (const plan::Holding &holding : holdings) {
    if (holding.kind() == plan::Holding::PARAMETER)
      parameters_.insert({holding.name(), holding.local()});
  }
}

void Profiler::forget(runtime::Executable &first) {
  forgotten_ = memory();
  std::erase(functions_, &first);
}

Track *Profiler::trackOf(Profiler *profiler) {
  const bool records = profiler != nullptr && profiler->stepper_ == std::this_thread::get_id();
  return records ? &profiler->tracks_.front() : nullptr;
}

Track::Span Profiler::beginStep(Profiler *profiler) {
  if (profiler != nullptr) {
    profiler->stepper_ = std::this_thread::get_id();
    profiler->script_.reset();
    const bool restarts = profiler->steps_++ == profiler->skipped_;
    for (Track &track : profiler->tracks_) {
      if (restarts) track.restart();
      track.countStep();
    }
  }
  return {trackOf(profiler), "step", COMPUTE};
}

void Profiler::awaitScript() { script_.emplace(trackOf(this), "script", DATA); }

void Profiler::stop() {
  for (Track &track : tracks_) track.stop();
}

Memory Profiler::memory() const {
  Memory most = forgotten_;
  for (runtime::Executable *function : functions_) {
    const auto [arena, scratch] = function->workspace();
    if (std::cmp_less(arena, most.activations())) continue;
    most.Clear();
    for (const plan::Buffer &buffer : function->function().buffers()) {
      if (!buffer.has_variable()) continue;
      const std::int64_t bytes = runtime::Sizes().of(buffer.bytes());
      if (parameters_.contains(buffer.variable().name())) {
        most.set_parameters(most.parameters() + bytes);
      } else {
        most.set_state(most.state() + bytes);
      }
    }
    most.set_activations(static_cast<std::int64_t>(arena));
    most.set_scratch(static_cast<std::int64_t>(scratch));
    most.set_tables(tableBytes(function->scope()));
  }
  most.set_resident(peakResidentBytes());
  return most;
}

Recording Profiler::record(std::size_t mostCalls) const {
  Recording recording;
  recording.set_server(self_.server);
  recording.set_index(self_.index);
  *recording.mutable_memory() = memory();
  for (const Track &track : tracks_) *recording.add_devices() = track.timeline(mostCalls);
  return recording;
}

}  // namespace fleet::profile
