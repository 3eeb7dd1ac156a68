#pragma once

// What a test of a program reports.

#include "frontends/api/graph.h"

namespace fleet::frontend {

struct TestFetches {
  google::protobuf::RepeatedPtrField<plan::Measure> measures;
  std::vector<std::string> names;  ///< The names to fetch. Measures refer to them by number.

  /// Returns the position of `name` in `names`, and adds the name if it is new.
  int numberOf(StringRef name);
  /// Throws unless `forward`, which fetches `names`, gives what each measure needs.
  void requireFit(const plan::Function &forward) const;
};

/// The loss and the program's measures. Each of `more` is added, or replaces the measures with its
/// name.
[[nodiscard]] TestFetches testFetchesOf(Graph &graph, std::span<const Measure> more = {});

/// Returns the name of the loss. If the program names no loss, the value that it minimizes is given
/// a name.
std::string nameLoss(Graph &graph);

/// Throws unless the fetch is one float.
void requireNumber(const plan::Port &fetch);

}  // namespace fleet::frontend
