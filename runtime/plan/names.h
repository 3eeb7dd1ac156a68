#pragma once

// The names by which the runtime knows parts of a program.

#include <string_view>

namespace fleet::plan {

/// A feed: the number of steps whose gradients a message sums.
constexpr std::string_view kStepsFeed = "steps";
/// A feed: the trainer that sent the message.
constexpr std::string_view kSenderFeed = "sender";

/// The variable that holds the length of a schedule which ends with the run.
constexpr std::string_view kDecaySteps = "@LR_DECAY_STEPS@";
/// After the name of a learning rate: how many epochs the scheduler that sets it has counted.
constexpr const char *kEpochSuffix = "@EPOCH";

}  // namespace fleet::plan
