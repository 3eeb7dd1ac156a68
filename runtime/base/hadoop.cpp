#include "runtime/base/hadoop.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "runtime/base/child_process.h"
#include "runtime/base/fail.h"
#include "runtime/base/progress.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kPollInterval{20};
constexpr std::size_t kMaxLogBytes = 1000;

/// Hadoop would read a path that begins with `-` as an option.
std::string asOperand(std::string_view path) {
  return (path.starts_with('-') ? "./" : "") + std::string(path);
}

/// A command that runs in `folder`. It stays in this process's group, so that whatever stops the
/// job stops it too.
class Child {
 public:
  Child(std::vector<std::string> arguments, std::vector<std::string> environment,
        const fs::path &folder, const fs::path &log) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(),
                                     O_WRONLY | O_CREAT | O_TRUNC, 0666);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
    const int error = posix_spawnp(&id_, arguments[0].c_str(), &actions, nullptr,
                                   pointersTo(arguments).data(), pointersTo(environment).data());
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
      fail(
          "cannot run {}: {}; hadoop_home or HADOOP_HOME must name the folder that holds "
          "bin/hadoop",
          arguments[0], std::generic_category().message(error));
    }
  }
  Child(const Child &) = delete;
  Child &operator=(const Child &) = delete;
  ~Child() {
    if (id_ == 0) return;
    kill(id_, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(id_, nullptr, 0));
  }

  /// Returns whether the command has ended, and sets `status` if it has.
  bool ended(int &status) {
    const pid_t result = waitpid(id_, &status, WNOHANG);
    if (result != 0) id_ = 0;
    if (result < 0) fail("cannot wait for hadoop: {}", std::generic_category().message(errno));
    return result != 0;
  }

 private:
  pid_t id_ = 0;
};

}  // namespace

Hadoop::Hadoop(std::string home, const std::string &javaHome)
    : environment_(environmentForChild()) {
  if (const char *value = std::getenv("HADOOP_HOME"); value && home.empty()) home = value;
  command_ = {home.empty() ? "hadoop" : (fs::absolute(home) / "bin/hadoop").string(), "fs"};
  if (!javaHome.empty()) setVariable("JAVA_HOME", fs::absolute(javaHome));
}

void Hadoop::setVariable(const std::string &name, const std::string &value) {
  std::erase_if(environment_, [&](const std::string &old) { return old.starts_with(name + "="); });
  environment_.push_back(name + "=" + value);
}

void Hadoop::define(std::string_view key, const std::string &value) {
  if (!value.empty()) command_.insert(command_.end(), {"-D", fmt::format("{}={}", key, value)});
}

std::string Hadoop::run(const std::vector<std::string> &arguments, const fs::path &folder,
                        const fs::path &log, const std::function<void()> &watch) const {
  std::vector<std::string> words = command_;
  words.insert(words.end(), arguments.begin(), arguments.end());
  Child child(std::move(words), environment_, folder, log);
  int status = 0;
  for (; !child.ended(status); std::this_thread::sleep_for(kPollInterval)) {
    runtime::noteProgress();  // Hadoop reports no progress, so `watch` enforces the time limit.
    watch();
  }
  watch();
  if (status == 0) return "";
  return WIFSIGNALED(status)
             ? fmt::format("hadoop was killed by signal {}{}", WTERMSIG(status), endOf(log))
             : fmt::format("hadoop exited with status {}{}", WEXITSTATUS(status), endOf(log));
}

std::string Hadoop::literal(std::string_view path) {
  std::string text;
  for (const char c : asOperand(path)) {
    if (std::string_view("\\*?[]{}").find(c) != std::string_view::npos) text += '\\';
    text += c;
  }
  return text;
}

bool Hadoop::foundNothing(const fs::path &log, std::string_view command, std::string_view path) {
  const std::string absent =
      fmt::format("{}: `{}': No such file or directory", command.substr(1), asOperand(path));
  std::ifstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (line == absent) return true;
  }
  return false;
}

// Java's stack frames are left out, because they would bury the cause.
std::string Hadoop::endOf(const fs::path &log) {
  std::string text;
  std::ifstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("\tat ")) text.append(line).push_back('\n');
  }
  absl::StripAsciiWhitespace(&text);
  if (text.size() > kMaxLogBytes) return ": ..." + text.substr(text.size() - kMaxLogBytes);
  return text.empty() ? "" : ": " + text;
}

}  // namespace fleet
