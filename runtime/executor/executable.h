#pragma once

#include <map>
#include <string>

#include "fleet/scope.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/thread_team.h"
#include "runtime/executor/binding.h"

namespace fleet::runtime {

/// A function of a plan, loaded and tied to the variables of a scope.
class Executable {
 public:
  /// Throws if this processor cannot run the function's kernels.
  Executable(plan::Function function, Scope scope, int threads);

  [[nodiscard]] const plan::Function &function() const { return function_; }

  /// Puts named tensors in the order of the function's feeds. Throws on an unknown name, or if a
  /// feed that the function uses is missing.
  [[nodiscard]] std::vector<const Tensor *> order(const std::map<std::string, Tensor> &feeds) const;

  /// Throws unless `feeds`, of which unused ones may be null, fit the function and the scope has
  /// its variables. Returns the number of samples. Nothing has changed if it throws.
  std::int64_t check(std::span<const Tensor *const> feeds);

  /// Notices variables that have been given other memory. check() does so too.
  void attachVariables();

  /// Gets ready to run on feeds that have been checked, from `firstSample` on. A step with no
  /// samples needs none.
  void load(std::span<const Tensor *const> feeds, const Sizes &sizes, std::int64_t firstSample = 0);
  /// Runs the loaded step up to its first communication.
  void runAlone();
  /// Lets the rest of the loaded step see variables that have since been given other memory.
  void refresh();
  /// Runs what is left of the loaded step.
  void run(const Peers &peers = {});

  /// A copy of a result of the last step.
  [[nodiscard]] Tensor fetch(int index) const;

 private:
  using Steps = google::protobuf::RepeatedPtrField<plan::Step>;

  struct Binding {
    Sizes sizes;
    std::vector<std::byte *> buffers;
    std::vector<Action> alone;  ///< Up to the first communication.
    std::vector<Action> rest;
  };

  /// A variable in the scope, and the memory that the bindings know it by.
  struct Attachment {
    const Tensor *variable = nullptr;
    Tensor bound;
  };

  Binding bind(const Sizes &sizes);
  std::vector<Action> bindSteps(Steps::const_iterator next, Steps::const_iterator end,
                                const Binding &binding);
  Action bindStep(const plan::Step &step, const Binding &binding);
  static View viewOf(const plan::Operand &operand, const Binding &binding);

  plan::Function function_;
  Scope scope_;
  int threads_;
  ThreadTeam team_;
  KernelLoader loader_;
  std::vector<KernelFunction> kernels_;
  std::vector<Attachment> attachments_;  ///< By buffer.
  Tensor arena_;
  Scratch scratch_;
  std::vector<Binding> bindings_;  ///< The loaded one is last.
  bool ranAlone_ = false;
};

/// The shape that a feed must have, with -1 for the batch.
[[nodiscard]] Shape declaredShape(const plan::Port &feed);

}  // namespace fleet::runtime
