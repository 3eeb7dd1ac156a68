#pragma once

#include <absl/strings/ascii.h>

#include "runtime/plan/plan.pb.h"

namespace fleet::plan {

/// An algorithm's name in the IR and in profiles, such as "winograd". NO_ALGORITHM's is empty.
[[nodiscard]] inline std::string nameOf(Step::Algorithm algorithm) {
  return algorithm == Step::NO_ALGORITHM ? ""
                                         : absl::AsciiStrToLower(Step::Algorithm_Name(algorithm));
}

/// An unknown name gives NO_ALGORITHM.
[[nodiscard]] inline Step::Algorithm algorithmNamed(const std::string &name) {
  Step::Algorithm algorithm = Step::NO_ALGORITHM;
  Step::Algorithm_Parse(absl::AsciiStrToUpper(name), &algorithm);
  return algorithm;
}

}  // namespace fleet::plan
