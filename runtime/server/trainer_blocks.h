#pragma once

#include "runtime/core/executable.h"
#include "runtime/server/direct_messenger.h"
#include "runtime/server/geo_table.h"

namespace fleet::runtime {

/// An asynchronous trainer's copies of the servers' blocks, and the functions of its plan that keep
/// those copies and the servers in step.
class TrainerBlocks {
 public:
  /// The trainer's plan::AsyncFunctions, loaded in the scope of its first device.
  struct Functions {
    std::vector<std::unique_ptr<Executable>> onReply;  ///< By server.
    std::unique_ptr<Executable> exchange;
  };
  /// What becomes of the changes that a trainer under geo has not sent.
  enum class Unsent : std::uint8_t { Keep, Drop };

  explicit TrainerBlocks(const plan::Job &job) : job_(job) {}

  [[nodiscard]] bool isGeo() const { return job_.async().geo_steps() > 0; }

  /// Makes the trainer's own copy of a table, for geo.
  std::shared_ptr<RowStore> addGeoTable(std::shared_ptr<ServerClient> client,
                                        const plan::MakeTable &spec);
  /// Takes the functions, once the startup program has filled their scope.
  void start(Functions functions);
  /// The scopes of the trainer's devices.
  void setScopes(std::span<const Scope> scopes) { scopes_.assign(scopes.begin(), scopes.end()); }
  /// As GeoTable::countSteps().
  void countSteps(int change);

  /// Runs geo's `@exchange`, which hands `send` the deltas since the last call.
  void exchange(DirectMessenger::Send send);
  /// Runs the `@on_reply` of `server` on its answer, and gives each device the new blocks.
  void applyAnswer(int server, Message &answer, Unsent unsent);
  /// Makes the rows of geo's tables those of the servers.
  void dropUnsentRows();

 private:
  void copyToOtherDevices(int server, Scope &first);

  const plan::Job &job_;
  Functions functions_;
  std::vector<Scope> scopes_;
  Tensor keepsUnsent_{DType::Bool, {}};
  std::vector<std::vector<const Tensor *>> onReplyFeeds_;  ///< By server.
  std::map<std::string, std::shared_ptr<GeoTable>> geoTables_;
};

}  // namespace fleet::runtime
