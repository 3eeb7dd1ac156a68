#include "frontends/job/script_profile.h"

#include <mutex>

#include "frontends/job/member.h"
#include "runtime/profile/trace.h"
#include "runtime/train/options.h"

namespace fleet::frontend {
namespace {

struct TraceFile {
  /// The steps that trained, and those that did not.
  std::pair<std::int64_t, std::int64_t> steps;
  std::optional<profile::Recording> unwritten;
  bool hasJob = false;
};

struct ScriptProfiles {
  std::recursive_mutex mutex;
  std::set<ScriptProfile *> living;
  std::map<std::filesystem::path, TraceFile> files;
};

/// Never destroyed, so that it is whole at exit.
ScriptProfiles &scriptProfiles() {
  static auto *const all = new ScriptProfiles();
  return *all;
}

void writeIfNew(const std::filesystem::path &path, TraceFile &file) {
  if (!file.unwritten || file.hasJob || !currentRole().is_first_worker()) return;
  const profile::Recording own = *std::exchange(file.unwritten, std::nullopt);
  profile::show({&own, 1}, path, stderr);
}

runtime::ProcessId currentProcess() {
  return {currentRole().is_server(), currentRole().worker_index()};
}

}  // namespace

ScriptProfile::ScriptProfile(const std::filesystem::path &file)
    : file_(std::filesystem::absolute(file)),
      training_(currentProcess(), training::kUntimedSteps),
      forward_(currentProcess(), training::kUntimedSteps) {
  if (currentRole().is_first_worker()) profile::requireTraceable(file_);
  const std::scoped_lock lock(scriptProfiles().mutex);
  if (scriptProfiles().files.empty()) std::atexit(writeAtExit);
  scriptProfiles().files[file_];
  scriptProfiles().living.insert(this);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only the lack of memory throws.
ScriptProfile::~ScriptProfile() {
  const std::scoped_lock lock(scriptProfiles().mutex);
  offer();
  scriptProfiles().living.erase(this);
}

void ScriptProfile::offer() {
  TraceFile &file = scriptProfiles().files[file_];
  const std::pair steps(training_.steps(), training_.steps() > 0 ? 0 : forward_.steps());
  if (steps <= file.steps) return;
  file.steps = steps;
  file.unwritten = profiler(steps.first > 0).record(profile::kTracedCalls / training_.devices());
}

void ScriptProfile::write() {
  const std::scoped_lock lock(scriptProfiles().mutex);
  offer();
  writeIfNew(file_, scriptProfiles().files[file_]);
}

void ScriptProfile::write(std::span<const profile::Recording> job) {
  const std::scoped_lock lock(scriptProfiles().mutex);
  scriptProfiles().files[file_].hasJob = true;
  profile::show(job, file_, stderr);
}

void ScriptProfile::writeAtExit() try {
  if (isForked()) return;
  const std::scoped_lock lock(scriptProfiles().mutex);
  for (ScriptProfile *each : scriptProfiles().living) each->offer();
  for (auto &[path, file] : scriptProfiles().files) writeIfNew(path, file);
} catch (const std::exception &error) {
  std::fprintf(stderr, "fleet: error: %s\n", error.what());
}

}  // namespace fleet::frontend
