#pragma once

#include "fleet/error.h"

namespace fleet::runtime {

/// The error with which some process has failed the job. The message is complete: it names that
/// process and the place of the error there, such as the step.
class PeerError : public Error {
 public:
  using Error::Error;
};

}  // namespace fleet::runtime
