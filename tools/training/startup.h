#pragma once

// What trainers, servers and a run that only tests do alike before their first step.

#include "runtime/checkpoint/checkpoints.h"
#include "runtime/job/server_session.h"
#include "tools/training/command.h"

namespace fleet::training {

/// Throws if --device is not that of the function.
[[nodiscard]] std::shared_ptr<runtime::Devices> devicesFor(const plan::Function &function,
                                                           int count, const RunFlags &flags,
                                                           const Scope &scope);

/// `change` sees the variables before any has left the process.
void runStartup(runtime::JobMembership &membership, runtime::ServerSession &session,
                plan::Function function, const Scope &scope, int threads,
                const std::function<void()> &change = {});
void runStartup(runtime::TrainerSession &session, plan::Function function, const Scope &scope,
                int threads);

/// Loads a trainer's part of --init_from, and says what that was. Empty without the flag.
std::string loadWeights(const plan::Plan &plan, const Scope &scope);
/// Loads a server's part.
void loadServerWeights(const plan::Plan &plan, const Scope &scope, int server);

/// Leaves `checkpoints` empty unless a flag asks for them.
void openCheckpoints(std::optional<checkpoint::Checkpoints> &checkpoints, const plan::Plan &plan,
                     const RunFlags &flags, runtime::TrainerSession &session,
                     std::vector<Scope> scopes, runtime::MainFunction main);
void openCheckpoints(std::optional<checkpoint::Checkpoints> &checkpoints, const plan::Plan &plan,
                     const RunFlags &flags, runtime::JobMembership &server, const Scope &scope);

}  // namespace fleet::training
