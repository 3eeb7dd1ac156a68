#pragma once

// Python's batches and keywords, as the training loop takes them.

#include "frontends/python/binding.h"

namespace fleet::python {

using Batches = nb::typed<nb::iterable, nb::any>;

/// An Application's loader. Each iteration over it is the next epoch.
struct Loader {
  DataLoader loader;
  std::vector<Variable> inputs;
  std::int64_t passes = 0;
};

/// Batches for a call that runs without the GIL. Each is a dict by the inputs' names, or has an
/// array for each input in order. It must be made and destroyed with the GIL.
class Iterable {
 public:
  Iterable(Program program, nb::handle batches);

  [[nodiscard]] LoopData data();

 private:
  [[nodiscard]] Feed feedOf(nb::handle batch) const;

  Program program_;
  std::vector<std::string> inputs_;
  nb::handle batches_;
  Loader *loader_;
  nb::object iterator_;
};

/// Throws a TypeError at a keyword that is no option, or has the wrong type.
[[nodiscard]] LoopOptions toLoopOptions(const nb::dict &keywords);

}  // namespace fleet::python
