#pragma once

#include <shared_mutex>

#include "runtime/server/communicator.h"
#include "runtime/server/send_queue.h"
#include "runtime/server/staleness.h"
#include "runtime/server/trainer_blocks.h"

namespace fleet::runtime {

/// The Communicator of an asynchronous job. It queues what the plan sends, and decides when the
/// servers' new parameters come into the scope, which is between steps. Several threads may take
/// steps at once.
class AsyncCommunicator final : public Communicator {
 public:
  AsyncCommunicator(Cluster &cluster, const plan::Job &job, bool fixedOrder);

  void send(int peer, std::string_view tag, std::span<const MessagePart> parts,
            std::int64_t samples) override;
  [[nodiscard]] std::shared_ptr<RowStore> openTable(const plan::MakeTable &spec) override;

  /// Takes the trainer's further functions, once the startup program has filled their scope.
  void start(TrainerBlocks::Functions functions) { blocks_.start(std::move(functions)); }
  /// Takes the step that `work` computes, on devices with these scopes.
  void step(std::span<const Scope> scopes, const std::function<void()> &work);

  /// Waits until the servers have applied what this trainer has sent.
  void flush();
  /// Has the servers apply all that this trainer has done, and then gives it the servers' values.
  void synchronize();
  /// Has the servers apply all that this trainer has done. The other trainers then do not wait for
  /// this one's steps, until all have paused equally often.
  void pause();

  [[nodiscard]] Staleness staleness();

 private:
  void beginStep(std::span<const Scope> scopes);
  void endStep();
  void sendDeltas();
  void awaitAll();
  void applyServerUpdates(TrainerBlocks::Unsent unsent);

  std::mutex mutex_;
  /// Steps share this lock. A step that spanned an exchange of geo would write back the values that
  /// it had read before the exchange.
  std::shared_mutex stepping_;
  std::vector<SendQueue> queues_;  ///< By server.
  TrainerBlocks blocks_;
  std::int64_t pauses_ = 0;
  Staleness staleness_;
  std::int64_t unsentSteps_ = 0;  ///< Under geo.
};

}  // namespace fleet::runtime
