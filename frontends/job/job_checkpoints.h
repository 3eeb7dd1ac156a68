#pragma once

#include "frontends/job/member.h"
#include "runtime/checkpoint/checkpoints.h"

namespace fleet::frontend {

/// The checkpoints of the job of the last distributed `minimize`.
class JobCheckpoints {
 public:
  explicit JobCheckpoints(checkpoint::Checkpoints::Options options);
  /// Lets a save come to its end.
  ~JobCheckpoints();
  JobCheckpoints(const JobCheckpoints &) = delete;
  JobCheckpoints &operator=(const JobCheckpoints &) = delete;

  [[nodiscard]] Member &member() const { return *member_; }

  /// Gets ready for the trainer's `call`, on the devices that it now uses.
  checkpoint::Checkpoints &forTrainer(std::string_view call);
  checkpoint::Checkpoints::Restored restore();
  void wait() { all_->wait(); }

 private:
  std::shared_ptr<Graph> graph_ = jobGraph();
  std::shared_ptr<Member> member_ = jobMember();
  std::unique_ptr<checkpoint::Checkpoints> all_;
};

}  // namespace fleet::frontend
