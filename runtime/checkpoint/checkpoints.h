#pragma once

#include <future>

#include "runtime/checkpoint/manifest.h"
#include "runtime/checkpoint/store.h"
#include "runtime/job/saves_on_sigterm.h"
#include "runtime/job/trainer_session.h"

namespace fleet::checkpoint {

/// One process's part in saving and restoring its job.
///
/// All trainers make the same calls, and tell the servers when to do their parts. Only the step
/// travels: each process has its own options.
class Checkpoints final : public runtime::CheckpointHook {
 public:
  struct Options {
    std::string folder;     ///< A path or a URI of Hadoop's. Empty if nothing is to be saved.
    std::string warmStart;  ///< A folder of checkpoints, or one checkpoint in a folder.
    int keep = 3;
    /// How long after a save the next save is due; with 0, none is ever due.
    std::chrono::duration<double> interval{0};
    FreshVariables fresh;
  };
  /// What the trainers have agreed on at a save.
  enum class Next : std::uint8_t {
    GoOn,
    End,   ///< All trainers have taken their last steps.
    Stop,  ///< A process has had SIGTERM.
  };
  struct Restored {
    std::optional<Position> position;  ///< Empty if training starts anew.
    std::string summary;               ///< Empty if nothing was loaded.
    ModelFiles files;
  };

  /// For a server, which only carries out the trainers' orders.
  Checkpoints(Options options, runtime::JobMembership &membership, plan::Holdings holdings,
              std::vector<Scope> scopes);
  /// For a trainer. `scopes` has the scope of each of its devices.
  Checkpoints(Options options, runtime::TrainerSession &session, plan::Holdings holdings,
              std::vector<Scope> scopes, runtime::MainFunction main);
  /// Waits for the save that is being written, if there is one.
  ~Checkpoints() override;

  /// Replaces the holdings and the scopes of a trainer whose number of devices changes.
  void setDevices(plan::Holdings holdings, std::vector<Scope> scopes) {
    holder_.all = std::move(holdings);
    holder_.scopes = std::move(scopes);
  }

  /// Later checkpoints hold these files too.
  void setFiles(ModelFiles files) { holder_.files = std::move(files); }

  /// After the startup program, loads the newest checkpoint or, if there is none, the warm start.
  Restored restore();
  /// Waits for all trainers and for the previous save, copies what is to be saved, and writes that
  /// in the background. A trainer that `isDone` calls this until the others are too.
  Next save(const Position &position, bool isDone);

  /// Throws if a save has failed.
  void check();
  /// Waits for the save that is being written, and throws if it fails.
  void wait() override;
  [[nodiscard]] bool isDue() const override;

 private:
  using Order = protocol::CheckpointOrder;

  void handleOrder(const Order &order) override;
  /// Sends the servers an order, and carries it out here.
  void issue(Order::Kind kind, std::int64_t step = 0);
  void carryOut(const Order &order);

  [[nodiscard]] std::unique_ptr<Store> storeAt(std::string folder);
  /// Returns the manifest of the newest checkpoint that any process finds, or of the checkpoint of
  /// `step`.
  [[nodiscard]] std::optional<Manifest> find(Store &store, std::optional<std::int64_t> step = {});
  void open();
  void load();
  void resume();
  void beginSave(std::int64_t step);
  void complete(std::int64_t step, const Shard &own);
  void prune();

  Options options_;
  runtime::JobMembership &membership_;
  runtime::TrainerSession *session_ = nullptr;  ///< Null on a server.
  runtime::MainFunction main_;
  Holder holder_;
  std::unique_ptr<Store> store_;
  std::string job_;  ///< Tells this job from others, once the folder is open.
  /// The newest checkpoint in the folder, unless this job has loaded it.
  std::optional<Manifest> found_;
  std::optional<std::int64_t> last_;  ///< The step that was last saved or restored.
  std::int64_t repeated_ = 0;         ///< How many steps before the restored step are taken again.
  std::chrono::steady_clock::time_point savedAt_ = std::chrono::steady_clock::now();
  std::int64_t orders_ = 0;
  Restored restored_;
  Position position_;
  std::optional<runtime::SavesOnSigterm> sigterm_;
  std::future<void> writing_;
};

}  // namespace fleet::checkpoint
