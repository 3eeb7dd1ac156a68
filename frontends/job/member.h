#pragma once

#include "frontends/api/role.h"
#include "frontends/job/engine.h"
#include "frontends/job/job_programs.h"
#include "runtime/cpu/executable.h"
#include "runtime/job/server_session.h"
#include "runtime/job/whole_model.h"
#include "runtime/saving/state_file.h"

namespace fleet::frontend {

/// This process as a member of the job that some graphs were split for.
class Member {
 public:
  Member(RoleMaker role, JobPrograms::Entry first)
      : role_(std::move(role)), programs_(std::move(first)) {}

  [[nodiscard]] const RoleMaker &role() const { return role_; }

  [[nodiscard]] const JobPrograms &programs() const { return programs_; }
  /// Whether nothing has yet relied on which programs the job has.
  [[nodiscard]] bool isOpen() const { return !membership_ && !engine_ && !holdings_; }
  /// Only while the job is open.
  void add(const JobPrograms::Entry &entry) { programs_.add(entry); }
  /// Makes the job's programs refuse to run, with this reason.
  void refuseToRun(std::string reason) { refusal_ = std::move(reason); }

  /// Whether this process has joined its job, and has not stopped. One that is alone and only
  /// keeps checkpoints has no job to be in.
  [[nodiscard]] bool isActive() const {
    return (engine_ || hasJoined_) && membership_ && membership_->isActive() &&
           !membership_->isRetired();
  }
  /// Whether its steps use the variables of that scope.
  [[nodiscard]] bool trainsIn(const Scope &scope) const {
    return engine_ && engine_->scope() == scope;
  }
  [[nodiscard]] const plan::Holdings &holdings();
  void join() {
    membership().join();
    hasJoined_ = true;
  }
  /// Runs the startup of each program. A server sends its values when it begins to serve.
  void start(const std::shared_ptr<Engine> &engine);
  /// Then gives a trainer what the first server has loaded for it.
  void finishStart();
  /// The job's steps go on, so the saves so far stay as they are.
  void keepSaves() { saves_.clear(); }
  /// Says where empty steps will run. A null `engine` leaves that as it is.
  void use(const std::shared_ptr<Engine> &engine, int devices);
  /// `main` comes from `graph`, which may be a clone. Returns the samples of all who took the step.
  std::int64_t step(Graph &graph, runtime::Replicas &main, std::span<const Tensor *const> feeds);
  /// Waits for all trainers, who then run `together`.
  void meet(const std::function<void(runtime::Group &)> &together = {});
  /// For the steps that this trainer takes while it waits.
  [[nodiscard]] runtime::MainFunction main();
  /// For a job with a mesh.
  runtime::WholeModel joinModel(const Scope &own, runtime::WholeModel::Contents contents);
  /// Has `change` work on the whole model, and gives `own` its parts of the result. Every process
  /// makes the same change.
  void changeModel(const Scope &own, const std::function<void(const Scope &)> &change);

  /// Writes the job's variables, which it gets both as a scope and by their holders.
  using Writer = std::function<void(const Scope &, runtime::WholeState &)>;
  /// Has the first trainer write now or, with `anyTrainer`, also another that has the whole model.
  /// Unless this trainer takes another step, stop() writes again.
  void save(const std::filesystem::path &place, const Scope &own,
            runtime::WholeModel::Contents contents, Writer write, bool anyTrainer = false);
  /// Notes the name of a base or a delta, and returns that of the one before.
  std::string noteExport(std::string name) { return std::exchange(lastExport_, std::move(name)); }
  /// Notes the name of the file that the values come from, which a delta must follow.
  void noteLoad(std::string name) { lastLoad_ = std::move(name); }
  /// Loads the whole job: all its variables, or those of `only`. All trainers call it.
  void load(const Scope &own, const runtime::SavedFiles &files,
            const std::optional<std::vector<std::string>> &only = {});
  void serve();
  void stop();
  /// Leaves a job that has saved on SIGTERM, and ends the process.
  [[noreturn]] void stopAndExit();
  /// After stop(), lets go of the processes that have waited for a later save.
  void release();
  /// With status 0, stops the job if this process is in it. Any other status fails the job, unless
  /// this process has ended its part. A job that has saved on SIGTERM ends with the status for
  /// that.
  void leave(int exitStatus) noexcept;
  /// For an error that could not be thrown.
  void failAtExit() { hasFailed_ = true; }

  runtime::JobMembership &membership();
  runtime::TrainerSession &session();
  /// Returns the number of the job's program that `graph` is, or is a clone of. Throws if there is
  /// none.
  int requireSameProgram(Graph &graph);

 private:
  struct Save {
    std::filesystem::path place;
    Scope own;
    runtime::WholeModel::Contents contents;
    Writer write;
    bool anyTrainer;
  };

  void write(const Save &save);
  /// Writes the profile of the whole job, if all its trainers make one.
  void collectProfile();
  runtime::Replicas &prepare(int program, StringRef function, int devices = 1);
  runtime::CpuExecutable &prepareStartup(int program);
  [[nodiscard]] bool isDivided() const { return programs_.at(0)->isDivided(); }
  [[nodiscard]] plan::AsyncFunctions compileAsync() const;

  RoleMaker role_;
  JobPrograms programs_;
  std::string refusal_;
  std::shared_ptr<Engine> engine_;  ///< The one that last ran the program.
  int devices_ = 1;
  std::optional<runtime::JobMembership> membership_;
  std::optional<runtime::TrainerSession> session_;
  std::optional<runtime::ServerSession> server_;
  std::optional<plan::Holdings> holdings_;
  std::optional<runtime::WholeModel> joined_;  ///< For joinModel() to take.
  Scope joinedFrom_;
  std::vector<Save> saves_;         ///< Those since this trainer's last step, load or edit.
  std::int64_t changesAtSave_ = 0;  ///< Before the first of them.
  std::uint64_t editsAtSave_ = 0;
  std::string lastExport_;
  std::optional<std::string> lastLoad_;
  bool hasJoined_ = false;
  bool hasFailed_ = false;
  bool hasStepped_ = false;
  std::vector<std::string> fingerprints_;  ///< By program.
  /// By program, the last graph that had its fingerprint, with that graph's revision.
  std::vector<std::pair<const Graph *, std::int64_t>> checked_;
};

/// The role that `fleet::init` was given or, before that, the environment's, with which `init` must
/// agree.
[[nodiscard]] const RoleMaker &roleInJob();
/// The program of the last distributed `minimize`, and this process in its job. Both throw if there
/// has been none.
[[nodiscard]] const std::shared_ptr<Graph> &jobGraph();
[[nodiscard]] const std::shared_ptr<Member> &jobMember();
/// The options with which this process joins its job.
[[nodiscard]] runtime::ClusterOptions jobOptions();
/// Whether `graph` is a part or a clone of the job's programs, and `scope` has the job's variables.
[[nodiscard]] bool isOfJob(const Graph &graph, const Scope &scope);
/// Throws also if the process has the other role. `call` is the name of the user's call.
Member &memberAs(Role expected, std::string_view call);
/// Waits for the job's other trainers, if there are any, and runs `together` with them. Before
/// `minimize`, they connect for this call alone.
void meetTrainers(std::string_view call, const std::function<void(runtime::Group &)> &together);
/// Makes the process's exit end its part in its job. Call it again whenever more libraries
/// have come into use: their own exit handlers then run later.
void leaveJobAtExit();

}  // namespace fleet::frontend
