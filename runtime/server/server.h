#pragma once

#include "runtime/core/executable.h"
#include "runtime/core/step_counter.h"
#include "runtime/server/server_inbox.h"

namespace fleet::runtime {

/// The loop of a parameter server. One thread takes the trainers' messages and runs the plan.
class Server {
 public:
  /// `scope` has the variables of the functions of the server's plan.
  Server(Cluster &cluster, const plan::Job &job, int rank, const Scope &scope,
         ServerOptions options);
  Server(const Server &) = delete;
  Server &operator=(const Server &) = delete;

  /// The rest of the job, for the server's functions.
  [[nodiscard]] Peers peers();

  /// Gives a synchronous job a further program. The first is that of serve().
  void addProgram(Executable &main) { laterPrograms_.push_back(&main); }

  /// Runs `main` for each update, and returns when all trainers have finished. An asynchronous
  /// server also runs `reply` for each message. `profiler` may be null.
  void serve(Executable &main, Executable &reply, profile::Profiler *profiler);

 private:
  void serveSynchronously(Executable &main);
  void serveAsynchronously(Executable &main, Executable &reply);
  /// Applies an asynchronous trainer's message, and answers it.
  void apply(Executable &main, Executable &reply, int trainer, Message &message);
  /// Runs `reply` for `trainer`. If that function sends nothing, the trainer gets only the clock.
  void answer(Executable &reply, int trainer);
  /// Whether each trainer that is furthest behind has an update waiting, in a fixed order.
  [[nodiscard]] bool isRoundComplete() const;
  void setClock(int trainer, std::int64_t clock);
  /// Runs `main` once.
  void update(Executable &main, std::int64_t samples);

  Cluster &cluster_;
  const plan::Job &job_;
  ServerOptions options_;
  RequestHandler requests_;
  ServerInbox inbox_;
  profile::Profiler *profiler_ = nullptr;
  StepCounter steps_;
  std::vector<Executable *> laterPrograms_;
  /// For each program, the largest step whose memory has been checked.
  std::map<const Executable *, std::int64_t> mostSamples_;

  // These are for asynchronous jobs.
  Tensor stepsFeed_, senderFeed_;
  std::vector<const Tensor *> feeds_;  ///< In the order of `main`.
  std::vector<const Tensor *> replyFeeds_;
  std::vector<std::int64_t> clocks_;  ///< By trainer.
  std::int64_t lowestClock_ = 0;
};

}  // namespace fleet::runtime
