#pragma once

#include "runtime/core/executable.h"
#include "runtime/job/job_membership.h"
#include "runtime/profile/profiler.h"

namespace fleet::runtime {

class Server;

/// A parameter server's work in its job. An error fails the whole job, with its message.
class ServerSession {
 public:
  /// `membership` must outlive the session.
  explicit ServerSession(JobMembership &membership);
  ~ServerSession();
  ServerSession(const ServerSession &) = delete;
  ServerSession &operator=(const ServerSession &) = delete;

  /// Joins the job, and runs a startup function that has been loaded, or the rest of it.
  void start(Executable &startup);
  /// After start(), does the same for the next program of a synchronous job, whose updates will
  /// run `main`.
  void startAnother(Executable &startup, Executable &main);
  /// Serves until the trainers have left, and then leaves the job. `main` has the scope of the
  /// startup function. `async` has the role's further functions, which are none in a synchronous
  /// job.
  void serve(Executable &main, const plan::AsyncFunctions &async,
             profile::Profiler *profiler = nullptr);

 private:
  JobMembership &membership_;
  std::unique_ptr<Server> server_;
};

}  // namespace fleet::runtime
