#pragma once

// What a test of a program reports.

#include "frontends/api/graph.h"

namespace fleet::frontend {

struct TestFetches {
  google::protobuf::RepeatedPtrField<plan::Measure> measures;
  std::vector<std::string> names;  ///< The measures refer to these by number.

  /// Adds the name if it is new.
  int numberOf(StringRef name);
  /// Throws unless `forward`, which fetches those names, gives what each measure needs.
  void requireFit(const plan::Function &forward) const;
};

/// The loss and the program's measures. Each of `more` is added, or replaces those of its name.
[[nodiscard]] TestFetches testFetchesOf(Graph &graph, std::span<const Measure> more = {});

/// The name of the loss. A program that gives none gets one for the value that it minimizes.
std::string nameLoss(Graph &graph);

/// Throws unless the fetch is one float.
void requireNumber(const plan::Port &fetch);

}  // namespace fleet::frontend
