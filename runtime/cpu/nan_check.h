#pragma once

#include <map>
#include <optional>

#include "runtime/core/binding.h"

namespace fleet::runtime {

/// Finds the op that a value that is not finite goes back to.
///
/// A sound step may have such values, as in masks. So each only passes its origin on, and the step
/// fails if one reaches a fetch, a parameter, a table or a server.
class NanCheck {
 public:
  explicit NanCheck(const plan::Function &function) : function_(function) {}

  /// Wraps the action of a step.
  [[nodiscard]] Action watch(const BoundStep &bound, Action action);
  void begin(const Placement &placement);
  void end(const Placement &placement) const;

 private:
  /// Empty for what another process has sent: the process that made the value reports it.
  using Origin = std::shared_ptr<const std::string>;
  struct Fault {
    Origin origin;
    bool isNan = false;
  };

  [[nodiscard]] Origin originAt(const std::byte *address) const;
  void assign(std::span<const std::byte> bytes, const Origin &origin);
  [[nodiscard]] std::optional<Fault> inspect(std::span<const std::byte> bytes,
                                             plan::DType dtype) const;
  static void report(const std::optional<Fault> &fault, std::string_view where);

  const plan::Function &function_;
  std::map<const std::byte *, Origin> origins_;  ///< Of the memory up to the next entry.
};

}  // namespace fleet::runtime
