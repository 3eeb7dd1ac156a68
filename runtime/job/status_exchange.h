#pragma once

#include "runtime/job/job_variables.h"

namespace fleet::runtime {

/// A status has one byte for the number of its program.
inline constexpr int kMostPrograms = 256;

/// What a trainer is about to do.
enum class Intent : std::uint8_t {
  Step,
  Meet,  ///< Wait for the other trainers.
  Stop,  ///< Take no more steps of its own.
  // These three are for the variables that a mesh divides.
  OfferParts,
  JoinModel,
  JoinModelAndState,
};

/// The all-gather by which the trainers tell each other what they are about to do. Trainers that
/// step together hold one before each step.
class StatusExchange {
 public:
  /// With `sharesEdits`, an exchange also brings each trainer's edits to the whole job.
  StatusExchange(JobMembership &membership, JobVariables &variables, bool sharesEdits);

  /// Exchanges statuses until no trainer wants variables joined. Returns whether the trainers
  /// take a step together. Throws if one waits for a trainer that has stopped, and none steps.
  bool agree(Intent intent, std::int64_t samples = 0);
  /// One exchange. Returns whether it has been about joining variables.
  bool exchange(Intent intent, std::int64_t samples = 0);

  /// For a job with several programs, says where each was minimized, for errors.
  void namePrograms(std::vector<std::string> places) { places_ = std::move(places); }
  /// Says which program this trainer's next step runs.
  void setProgram(int number) { program_ = number; }
  /// The program of the step that the trainers last agreed on.
  [[nodiscard]] int program() const { return program_; }

  /// Each trainer's samples at the last exchange. A trainer that does not step has none.
  [[nodiscard]] std::span<std::int64_t> samples() { return samples_; }
  /// Whether some trainer has known of a SIGTERM at any exchange.
  [[nodiscard]] bool isInterrupted() const { return isInterrupted_; }
  /// Whether some trainer found a save due at the last exchange.
  [[nodiscard]] bool isSaveDue() const { return isSaveDue_; }

 private:
  struct Status {
    std::uint32_t samples = 0;
    Intent intent = Intent::Step;
    std::uint8_t program = 0;
    std::uint8_t knowsOfSigterm : 4 = 0;
    std::uint8_t findsSaveDue : 4 = 0;
    bool hasEdits = false;
  };
  static_assert(std::has_unique_object_representations_v<Status>, "a status has no padding");

  /// The first trainer with this intent at the last exchange.
  [[nodiscard]] std::optional<int> firstWith(Intent intent) const;
  void shareEdits();
  /// Takes the program of the trainers that step. Throws if they run different ones.
  void agreeOnProgram(int first);

  JobMembership &membership_;
  JobVariables &variables_;
  bool sharesEdits_;
  std::vector<Status> statuses_;  ///< By trainer.
  std::vector<std::size_t> sizes_;
  std::vector<std::int64_t> samples_;
  std::vector<std::string> places_;
  int program_ = 0;
  bool isInterrupted_ = false;
  bool isSaveDue_ = false;
};

}  // namespace fleet::runtime
