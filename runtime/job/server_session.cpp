#include "runtime/job/server_session.h"

#include "runtime/cpu/executable.h"
#include "runtime/server/server.h"

namespace fleet::runtime {

ServerSession::ServerSession(JobMembership &membership) : membership_(membership) {}

ServerSession::~ServerSession() = default;

void ServerSession::start(Executable &startup) {
  if (server_) fail("a job runs its startup program only once");
  const auto onCheckpointOrder = [this](const protocol::CheckpointOrder &order) {
    if (membership_.checkpoints() == nullptr)
      fail("the trainers use checkpoints, but this server was given no folder for them");
    membership_.checkpoints()->handleOrder(order);
  };
  membership_.asMember([&] {
    server_ = std::make_unique<Server>(
        membership_.cluster(), membership_.job(), membership_.self().index, startup.scope(),
        ServerOptions{.mostBytes = membership_.options().maxMessageBytes,
                      .fixedOrder = membership_.options().fixedOrder,
                      .onCheckpointOrder = onCheckpointOrder});
    startup.run(server_->peers());
  });
}

void ServerSession::startAnother(Executable &startup, Executable &main) {
  membership_.asMember([&] { startup.run(server_->peers()); });
  server_->addProgram(main);
}

void ServerSession::serve(Executable &main, const plan::AsyncFunctions &async,
                          profile::Profiler *profiler) {
  if (!server_) fail("this server has not run the startup program");
  membership_.asMember([&] {
    CpuExecutable reply(async.reply(), main.scope(), /*threads=*/1);
    server_->serve(main, reply, profiler);
  });
  membership_.finish();
}

}  // namespace fleet::runtime
