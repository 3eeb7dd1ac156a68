#include <chrono>
#include <fstream>
#include <thread>

#include "runtime/base/fail.h"
#include "runtime/base/hadoop.h"
#include "runtime/base/retry.h"
#include "runtime/checkpoint/store.h"

namespace fleet::checkpoint {
namespace {

namespace fs = std::filesystem;

/// Hadoop reads a local path as a URI, so files come and go under this plain name.
constexpr const char *kCopy = "copy";
constexpr std::chrono::minutes kPatience{60};

/// A store behind `hadoop fs`. HDFS has no locks, so the last job to start takes the folder, and an
/// earlier job fails when it next saves.
class HadoopStore final : public Store {
 public:
  HadoopStore(std::string folder, bool leads, std::function<void()> watch)
      : Store(std::move(folder)), leads_(leads), watch_(std::move(watch)) {}

  bool claim(const std::string &job) override {
    if (leads_ && !std::exchange(hasClaimed_, true)) putLock(job);
    return leads_;
  }

  void requireClaimedBy(const std::string &job, bool renews) override {
    if (!leads_) return;
    const fs::path lock = get(folder() + "/" + kLockFile);
    if (lock.empty() && renews) return putLock(job);
    if (lock.empty()) fail("the checkpoint folder {} has been removed meanwhile", folder());
    if (const std::string owner = readFile(lock); owner != job)
      fail("the checkpoint folder {} is in use by another job ({})", folder(), owner);
  }

  [[nodiscard]] bool isListedElsewhere() const override { return !leads_; }

  std::map<std::int64_t, bool> list() override {
    std::map<std::int64_t, bool> steps;
    if (!run({"-ls", "-R", Hadoop::literal(folder())}, folder())) return steps;
    const fs::path name = (fs::path(folder()) / "").parent_path().filename();
    std::ifstream lines(scratch_.path() / "log");
    for (std::string line; std::getline(lines, line);) {
      const fs::path parent = fs::path(line).parent_path();  // A line ends with its path.
      const auto step = stepOf(parent.filename().native());
      if (step && parent.parent_path().filename() == name)
        steps[*step] |= fs::path(line).filename() == kManifestFile;
    }
    return steps;
  }

  void write(std::int64_t step, const std::string &name, const ByteSource &source) override {
    put(locate(step), name, source);
  }

  fs::path fetch(std::int64_t step, const std::string &name) override {
    return get(locate(step, name));
  }

  void remove(std::int64_t step) override {
    const std::string folder = Hadoop::literal(locate(step));
    run({"-rm", "-f", "-skipTrash", folder + "/" + kManifestFile + "*",
         folder + "/{trainer,server}*.safetensors*"});
    run({"-rmdir", "--ignore-fail-on-non-empty", folder}, locate(step));
  }

 private:
  /// Runs a Hadoop command. Returns false if Hadoop says that the path `mayBeAbsent` does not
  /// exist. After any other failure the command is tried again. One such failure is a launcher's
  /// SIGTERM, which asks the job to save but also reaches Hadoop in the same process group.
  bool run(const std::vector<std::string> &arguments, const std::string &mayBeAbsent = "") {
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    const auto watch = [&] {
      watch_();
      if (std::chrono::steady_clock::now() > deadline)
        fail("hadoop has not finished with {} after {} minutes", folder(), kPatience.count());
    };
    const fs::path log = scratch_.path() / "log";
    for (int retry = 0;; ++retry) {
      if (arguments[0] == "-get") fs::remove(scratch_.path() / kCopy);
      const std::string failure = hadoop_.run(arguments, scratch_.path(), log, watch);
      if (failure.empty()) return true;
      if (!mayBeAbsent.empty() && Hadoop::foundNothing(log, arguments[0], mayBeAbsent))
        return false;
      if (retry == kRetries) fail("cannot use the checkpoint folder {}: {}", folder(), failure);
      fmt::print(stderr, "warning: trying the checkpoint folder {} again: {}\n", folder(), failure);
      std::this_thread::sleep_for(pauseBeforeRetry(retry));
    }
  }

  void put(const std::string &folder, const std::string &name, const ByteSource &source) {
    streamFile(scratch_.path() / kCopy, source);
    run({"-mkdir", "-p", folder});
    run({"-put", "-f", kCopy, folder + "/" + name});
    fs::remove(scratch_.path() / kCopy);
  }

  void putLock(const std::string &job) {
    put(folder(), kLockFile, [&](const ByteSink &sink) { sink(std::as_bytes(std::span(job))); });
  }

  fs::path get(const std::string &path) {
    return run({"-get", Hadoop::literal(path), kCopy}, path) ? scratch_.path() / kCopy : "";
  }

  Hadoop hadoop_;
  ScratchFolder scratch_;
  bool leads_;
  bool hasClaimed_ = false;
  std::function<void()> watch_;
};

}  // namespace

std::unique_ptr<Store> openHadoopStore(std::string folder, bool leads,
                                       std::function<void()> watch) {
  return std::make_unique<HadoopStore>(std::move(folder), leads, std::move(watch));
}

}  // namespace fleet::checkpoint
