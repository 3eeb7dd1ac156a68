#include "runtime/profile/profiler.h"

#include <set>

#include "runtime/base/files.h"
#include "runtime/tables/hash_table.h"
#include "runtime/tables/steps.h"

namespace fleet::profile {
namespace {

/// getrusage() would also count the process that started this one.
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

Profiler::Profiler(const plan::Plan &plan, runtime::ProcessId self,
                   std::span<const std::unique_ptr<runtime::Executable>> devices,
                   std::int64_t skipped)
    : plan_(plan), self_(self), first_(*devices.front()), skipped_(skipped) {
  const bool hasRemoteTables =
      !self.server && plan.job().servers() > 0 && plan.job().async().geo_steps() == 0;
  for (const auto &device : devices)
    device->reportTo(tracks_.emplace_back(device->function(), hasRemoteTables));
}

Track::Span Profiler::beginStep(Profiler *profiler) {
  if (profiler != nullptr) {
    const bool restarts = profiler->steps_++ == profiler->skipped_;
    for (Track &track : profiler->tracks_) {
      if (restarts) track.restart();
      track.countStep();
    }
  }
  return {trackOf(profiler), "step", COMPUTE};
}

void Profiler::stop() {
  for (Track &track : tracks_) track.stop();
}

Memory Profiler::memory() const {
  std::set<std::string_view> parameters;
  for (const plan::Holding &holding : plan_.holdings()) {
    if (holding.kind() == plan::Holding::PARAMETER)
      parameters.insert({holding.name(), holding.local()});
  }
  Memory memory;
  for (const plan::Buffer &buffer : first_.function().buffers()) {
    if (!buffer.has_variable()) continue;
    const std::int64_t bytes = runtime::Sizes().of(buffer.bytes());
    if (parameters.contains(buffer.variable().name())) {
      memory.set_parameters(memory.parameters() + bytes);
    } else {
      memory.set_state(memory.state() + bytes);
    }
  }
  const auto [arena, scratch] = first_.workspace();
  memory.set_activations(static_cast<std::int64_t>(arena));
  memory.set_scratch(static_cast<std::int64_t>(scratch));
  memory.set_tables(tableBytes(first_.scope()));
  memory.set_resident(peakResidentBytes());
  return memory;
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
