#include "runtime/data/files/pipe_command.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

#include "runtime/base/child_process.h"
#include "runtime/base/fail.h"

namespace fleet::runtime {
namespace {

constexpr int kPipeBytes = 256 << 10;

void closeOnce(int &descriptor) {
  if (descriptor >= 0) close(std::exchange(descriptor, -1));
}

/// Starts `command` in a shell. Returns 0 or an error number.
int spawnShell(pid_t &child, const std::string &command, int input, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);

  // Pipelines rely on SIGPIPE, which this process may block or ignore.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> arguments{"/bin/sh", "-c", command};
  std::vector<std::string> environment = environmentForChild();
  const int error = posix_spawn(&child, arguments[0].c_str(), &actions, &attributes,
                                pointersTo(arguments).data(), pointersTo(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

PipeCommand::Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    fail("cannot make a pipe for pipe_command: {}", std::generic_category().message(errno));
  }
  readEnd = ends[0];
  writeEnd = ends[1];
  fcntl(readEnd, F_SETPIPE_SZ, kPipeBytes);  // If refused, the command only runs less far ahead.
}

PipeCommand::Pipe::~Pipe() {
  closeOnce(readEnd);
  closeOnce(writeEnd);
}

PipeCommand::PipeCommand(std::string command, InputFile &input)
    : command_(std::move(command)), input_(input), block_(kPipeBytes) {
  fcntl(toChild_.writeEnd, F_SETFL, O_NONBLOCK);
  const int error = spawnShell(child_, command_, toChild_.readEnd, fromChild_.writeEnd);
  if (error != 0) failCall("start", error);
  closeOnce(fromChild_.writeEnd);
}

PipeCommand::~PipeCommand() {
  if (child_ == 0) return;
  kill(-child_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(child_, nullptr, 0));
}

std::size_t PipeCommand::read(std::span<std::uint8_t> buffer) {
  while (child_ != 0) {
    // Once the input is closed, its descriptor is negative, and poll skips it.
    std::array<pollfd, 2> ends{{{toChild_.writeEnd, POLLOUT, 0}, {fromChild_.readEnd, POLLIN, 0}}};
    if (TEMP_FAILURE_RETRY(poll(ends.data(), ends.size(), -1)) < 0) failCall("wait for", errno);
    if (ends[0].revents != 0) feed();
    if (ends[1].revents == 0) continue;
    const ssize_t count = TEMP_FAILURE_RETRY(::read(ends[1].fd, buffer.data(), buffer.size()));
    if (count < 0) failCall("read from", errno);
    if (count > 0) return count;
    finish();
  }
  return 0;
}

void PipeCommand::feed() {
  if (unsent_.empty()) unsent_ = std::span(block_).first(input_.read(block_));
  if (unsent_.empty()) {
    closeOnce(toChild_.writeEnd);
    return;
  }
  const ssize_t count = write(toChild_.writeEnd, unsent_.data(), unsent_.size());
  if (count >= 0) {
    unsent_ = unsent_.subspan(count);
  } else if (errno != EAGAIN && errno != EINTR) {
    failCall("write to", errno);
  }
}

void PipeCommand::finish() {
  closeOnce(toChild_.writeEnd);
  int status = 0;
  const pid_t child = std::exchange(child_, 0);
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) failCall("get the status of", errno);
  if (WIFSIGNALED(status)) {
    fail("{}: pipe_command '{}' was killed by signal {}", input_.name(), command_,
         WTERMSIG(status));
  }
  if (WEXITSTATUS(status) != 0) {
    fail("{}: pipe_command '{}' exited with status {}", input_.name(), command_,
         WEXITSTATUS(status));
  }
}

void PipeCommand::failCall(const char *action, int error) const {
  fail("{}: cannot {} pipe_command '{}': {}", input_.name(), action, command_,
       std::generic_category().message(error));
}

}  // namespace fleet::runtime
