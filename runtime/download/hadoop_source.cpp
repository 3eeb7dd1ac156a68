#include <absl/strings/ascii.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/download/descriptor.h"
#include "runtime/download/source.h"
#include "runtime/fail.h"

namespace fleet::download {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kPollInterval{20};
constexpr std::size_t kMaxLogBytes = 1000;
constexpr const char *kCopy = "copy";

/// Hadoop reads a source path as a pattern, and one that begins with `-` as an option.
std::string literalPath(std::string_view path) {
  std::string literal = path.starts_with('-') ? "./" : "";
  for (const char c : path) {
    if (std::string_view("\\*?[]{}").find(c) != std::string_view::npos) literal += '\\';
    literal += c;
  }
  return literal;
}

std::vector<char *> pointersTo(std::vector<std::string> &words) {
  std::vector<char *> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string &word) { return word.data(); });
  return pointers;
}

/// A command that runs in `folder`. It stays in this process's group, so that whatever stops the
/// job stops it too.
class Child {
 public:
  Child(std::vector<std::string> arguments, std::vector<std::string> environment,
        const fs::path &folder, const fs::path &log) {
    const Descriptor output(log, O_WRONLY | O_CREAT);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output.get(), STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
    const int error = posix_spawnp(&id_, arguments[0].c_str(), &actions, nullptr,
                                   pointersTo(arguments).data(), pointersTo(environment).data());
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
      fail("cannot run {}: {}; hadoop_home must name the folder that holds bin/hadoop",
           arguments[0], describe(error));
    }
  }
  Child(const Child &) = delete;
  Child &operator=(const Child &) = delete;
  ~Child() {
    if (id_ == 0) return;
    kill(id_, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(id_, nullptr, 0));
  }

  /// Sets `status` once it has ended.
  bool ended(int &status) {
    const pid_t result = waitpid(id_, &status, WNOHANG);
    if (result != 0) id_ = 0;
    if (result < 0) fail("cannot wait for hadoop: {}", describe(errno));
    return result != 0;
  }

 private:
  pid_t id_ = 0;
};

/// Hadoop writes under a name of its own until the copy is complete.
std::uint64_t bytesIn(const fs::path &folder) {
  std::uint64_t bytes = 0;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder)) {
    std::error_code renamed;
    const std::uint64_t size = entry.file_size(renamed);
    if (!renamed) bytes += size;
  }
  return bytes;
}

/// Without Java's stack frames, which would bury the cause.
std::string endOf(const fs::path &log) {
  std::string text;
  std::ifstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("\tat ")) text.append(line).push_back('\n');
  }
  absl::StripAsciiWhitespace(&text);
  if (text.size() > kMaxLogBytes) return ": ..." + text.substr(text.size() - kMaxLogBytes);
  return text.empty() ? "" : ": " + text;
}

class HadoopSource : public Source {
 public:
  HadoopSource(const Settings &settings, fs::path scratch)
      : settings_(settings), scratch_(std::move(scratch)) {
    std::string home = settings.hadoopHome;
    if (const char *value = std::getenv("HADOOP_HOME"); value && home.empty()) home = value;
    command_ = {home.empty() ? "hadoop" : (fs::absolute(home) / "bin/hadoop").string(), "fs"};
    define("fs.default.name", settings.fileSystem);
    define("hadoop.job.ugi", settings.ugi);

    const bool setsJava = !settings.javaHome.empty();
    if (setsJava) environment_.push_back("JAVA_HOME=" + fs::absolute(settings.javaHome).string());
    for (char **variable = environ; *variable; ++variable) {
      if (setsJava && std::string_view(*variable).starts_with("JAVA_HOME=")) continue;
      environment_.emplace_back(*variable);
    }
  }

  std::string locate(const std::string &name) const override {
    std::string path = joinRemote(settings_.dataPath, name);
    if (settings_.fileSystem.empty() || !path.starts_with('/')) return path;
    return joinRemote(settings_.fileSystem, path.substr(1));
  }

  void fetch(const std::string &name, const fs::path &file, Progress &progress) const override {
    std::string unique = scratch_ / "hadoop-XXXXXX";
    if (!mkdtemp(unique.data())) fail("cannot create {}: {}", unique, describe(errno));
    const fs::path log = fs::path(unique) / "log";
    const fs::path folder = fs::path(unique) / "out";
    fs::create_directory(folder);

    // Hadoop reads the destination as a URI, so it gets a plain name in its working folder.
    std::vector<std::string> arguments = command_;
    arguments.insert(arguments.end(),
                     {"-get", literalPath(joinRemote(settings_.dataPath, name)), kCopy});
    Child hadoop(std::move(arguments), environment_, folder, log);
    const int status = watch(hadoop, folder, log, progress);
    if (status != 0) {
      const std::string cause =
          WIFSIGNALED(status)
              ? fmt::format("hadoop was killed by signal {}{}", WTERMSIG(status), endOf(log))
              : fmt::format("hadoop exited with status {}{}", WEXITSTATUS(status), endOf(log));
      if (cause.find("No such file or directory") != std::string::npos) throw Error(cause);
      fs::remove_all(folder);
      throw TransientError(cause);
    }
    if (fs::is_directory(folder / kCopy)) fail("it is a folder, not a file");
    if (!fs::exists(folder / kCopy)) fail("hadoop wrote no file{}", endOf(log));
    fs::rename(folder / kCopy, file);
  }

 private:
  void define(std::string_view key, const std::string &value) {
    if (!value.empty()) command_.insert(command_.end(), {"-D", fmt::format("{}={}", key, value)});
  }

  int watch(Child &hadoop, const fs::path &folder, const fs::path &log, Progress &progress) const {
    std::uint64_t received = 0;
    Clock::time_point heard = Clock::now();
    for (int status = 0;; std::this_thread::sleep_for(kPollInterval)) {
      const bool ended = hadoop.ended(status);
      if (const std::uint64_t bytes = bytesIn(folder); bytes > received) {
        progress.receive(bytes - received);
        received = bytes;
        heard = Clock::now();
      }
      if (ended) return status;
      if (Clock::now() - heard > settings_.stallTimeout) {
        throw TransientError(fmt::format("no data came from hadoop for {} s (stall_timeout){}",
                                         settings_.stallTimeout.count(), endOf(log)));
      }
    }
  }

  Settings settings_;
  fs::path scratch_;
  std::vector<std::string> command_;
  std::vector<std::string> environment_;
};

}  // namespace

std::unique_ptr<Source> makeHadoopSource(const Settings &settings, const fs::path &scratch) {
  return std::make_unique<HadoopSource>(settings, scratch);
}

}  // namespace fleet::download
