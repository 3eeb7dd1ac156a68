#pragma once

#include <map>
#include <string>

#include "fleet/scope.h"
#include "runtime/core/binding.h"

namespace fleet::profile {
class Track;
}

namespace fleet::runtime {

/// A function of a plan, loaded on a device and tied to the variables of a scope.
class Executable {
 public:
  virtual ~Executable() = default;
  Executable(const Executable &) = delete;
  Executable &operator=(const Executable &) = delete;

  [[nodiscard]] const plan::Function &function() const { return function_; }
  [[nodiscard]] Scope &scope() { return scope_; }

  /// Puts named tensors in the order of the function's feeds. Throws on an unknown name, or if a
  /// feed that the function uses is missing.
  [[nodiscard]] std::vector<const Tensor *> order(const std::map<std::string, Tensor> &feeds) const;

  /// Throws unless `feeds`, of which unused ones may be null, fit the function and the scope has
  /// its variables. Returns the number of samples. Nothing has changed if it throws.
  std::int64_t check(std::span<const Tensor *const> feeds);

  /// Gets ready to run on feeds that have been checked, from `firstSample` on. A step with no
  /// samples needs no feeds. The sequence lengths are taken from the feeds.
  virtual void load(std::span<const Tensor *const> feeds, const Sizes &samples,
                    std::int64_t firstSample) = 0;
  /// Runs the loaded step. On a GPU, it may still be running when this returns.
  virtual void run(const Peers &peers) = 0;

  /// A copy of a result of the last step.
  [[nodiscard]] virtual Tensor fetch(int index) = 0;
  /// Returns a function that gives what fetch() would, and that can be called until the step after
  /// the next is loaded. So a GPU can be given its next step before anybody waits for this step.
  [[nodiscard]] virtual std::function<Tensor()> fetchLater(int index) {
    return [result = fetch(index)] { return result; };
  }

  /// Has each step timed on `track`. Call it before the first run.
  void reportTo(profile::Track &track) { track_ = &track; }
  /// The most memory that the steps have needed beside the variables.
  struct Workspace {
    std::size_t arena, scratch;
  };
  [[nodiscard]] virtual Workspace workspace() const = 0;

 protected:
  /// How many sets of sizes like these stay bound. Long scans allow fewer.
  [[nodiscard]] std::size_t mostBindings(const Sizes &sizes) const;

  Executable(plan::Function function, Scope scope)
      : function_(std::move(function)), scope_(std::move(scope)) {}

  /// `sizes` with the open sizes of these feeds. Throws unless they meet the function's conditions.
  [[nodiscard]] Sizes withLengths(Sizes sizes, std::span<const Tensor *const> feeds) const;
  /// Finds the variables, and notices those that have been given other memory.
  virtual void attachVariables() = 0;
  /// Throws if the function needs a value that the scope does not have.
  const Tensor &variable(const plan::Variable &wanted);
  /// Returns the bytes of `count` samples from `first` on, or all bytes of a feed that has no batch
  /// dimension.
  static std::span<const std::byte> samplesOf(const Tensor &feed, const plan::Port &port,
                                              std::int64_t first, std::int64_t count);

  plan::Function function_;
  profile::Track *track_ = nullptr;

 private:
  Scope scope_;
};

/// The shape that a feed must have, with -1 for the batch and for any length.
[[nodiscard]] Shape declaredShape(const plan::Port &feed);

}  // namespace fleet::runtime
