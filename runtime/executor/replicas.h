#pragma once

#include "runtime/executor/devices.h"

namespace fleet::runtime {

/// A function on each device of a process. The devices share the samples of a step evenly, and are
/// each a trainer to the function's collectives.
///
/// A device other than the first takes a variable from the first device's scope when it first needs
/// it, and again after each edit there: the variable itself if the function only reads it, and
/// otherwise a copy. A term of a sum starts from zero.
class Replicas {
 public:
  /// `threads` are divided among the devices.
  Replicas(const plan::Function &function, std::shared_ptr<Devices> devices, int threads);

  [[nodiscard]] int count() const { return devices_->count(); }
  [[nodiscard]] Devices &devices() const { return *devices_; }
  [[nodiscard]] Executable &first() const { return *executables_.front(); }
  [[nodiscard]] std::span<const std::unique_ptr<Executable>> all() const { return executables_; }

  /// Runs on feeds that the first executable has checked. `batches` are the samples of each
  /// process, and this process is number `process`. `job` has the process's own cluster, group and
  /// messenger, if any.
  void run(std::span<const Tensor *const> feeds, std::span<const std::int64_t> batches, int process,
           const Peers &job, DeviceLinks &links);
  /// Checks the feeds, and runs in a process that is in no job. Returns the number of samples.
  std::int64_t runAlone(std::span<const Tensor *const> feeds);

  /// A result of the last step: all devices' samples, or else the first device's value.
  [[nodiscard]] Tensor fetch(int index) const;

 private:
  /// A variable of the first device, and its counterpart on another device.
  struct Twin {
    const Tensor *original;
    Tensor *own;
    bool isTerm, isWritten;

    void renew() const;
  };

  void addTwins(Scope &scope);

  std::shared_ptr<Devices> devices_;
  std::vector<std::unique_ptr<Executable>> executables_;
  std::vector<std::int64_t> batches_;  ///< The samples of each device of the job.
  std::vector<Twin> twins_;
  bool hasRun_ = false;
};

}  // namespace fleet::runtime
