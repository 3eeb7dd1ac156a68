#pragma once

#include "fleet/scope.h"
#include "runtime/core/post.h"
#include "runtime/profile/profiler.h"
#include "runtime/server/protocol.h"
#include "runtime/server/shelf.h"

namespace fleet::runtime {

/// A parameter server. One thread runs its plan, and answers requests whenever that waits.
class Server final : public Post {
 public:
  /// Runs the plan's `main` once, on feeds in its order.
  using Update = std::function<void(std::int64_t samples, std::span<const Tensor *const> feeds)>;

  /// Follows a protocol::kOrder.
  using Obey = std::function<void(const Message &)>;

  /// No request or step of a peer's can make it allocate more than `mostBytes`. In a
  /// `fixedOrder`, asynchronous updates wait until each trainer has sent one or rests, and are then
  /// applied by rank.
  Server(Cluster &cluster, const plan::Job &job, int rank, std::size_t mostBytes,
         bool fixedOrder = false);

  [[nodiscard]] const plan::Job &job() const override { return job_; }
  void send(int peer, std::string_view tag, std::span<const Part> parts,
            std::int64_t samples) override;
  void receive(const plan::Exchange &from,
               const std::function<void(int peer, Message &)> &take) override;
  [[nodiscard]] std::shared_ptr<RowStore> openTable(const plan::MakeTable &spec) override;

  /// Returns when all trainers have finished.
  void serve(const plan::Function &main, Scope scope, const Update &run, Obey obey,
             profile::Profiler *profiler = nullptr);

 private:
  void serveInStep(const Update &update);
  void serveAsTheyCome(const plan::Function &main, const Update &update);
  /// Waits for the next message of `trainer`'s plan.
  void awaitFrom(int trainer);
  void answer(int trainer);
  void addDeltas();
  void sendApplied(int trainer, std::int64_t floor);
  void backUp(const plan::Block &block, int trainer);
  [[nodiscard]] RowStore &rowsOf(const plan::Block &block);

  Cluster &cluster_;
  const plan::Job &job_;
  std::size_t mostBytes_;
  bool fixedOrder_;
  Obey obey_;
  profile::Profiler *profiler_ = nullptr;
  Shelf shelf_;
  std::vector<plan::Block> blocks_;  ///< Its own.
  Scope scope_;
  std::map<std::string, std::unique_ptr<RowStore>> ranges_;
  Message message_;
  std::optional<int> sender_;  ///< Of `message_`, while an asynchronous update runs.
  /// By trainer: it has sent a gradient that is still to be applied, so its requests must wait.
  std::vector<bool> isHeld_;
  std::vector<float> rows_;
};

}  // namespace fleet::runtime
