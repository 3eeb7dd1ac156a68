#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <cstring>

#include "runtime/base/fail.h"
#include "runtime/checkpoint/store.h"

namespace fleet::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStepPrefix = "step-";

bool isOwnFile(std::string_view name) {
  return name.starts_with(".fleet-") ||
         (name.ends_with(".safetensors") &&
          (name.starts_with("trainer") || name.starts_with("server")));
}

/// A store on a mounted file system. Its keeper holds a lock on a file, which the system releases
/// however the process ends.
class LocalStore final : public Store {
 public:
  using Store::Store;
  ~LocalStore() override {
    if (lock_ >= 0) close(lock_);
  }

  bool claim(const std::string &job) override {
    if (keeps_) return true;
    if (lock_ < 0) {
      requireWritableDirectory(folder());
      lock_ = open(lockFile().c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    }
    if (lock_ >= 0 && flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
    // A file system without locks makes every process a keeper, which repeats only the work.
    if (lock_ < 0 || pwrite(lock_, job.data(), job.size(), 0) != std::ssize(job) ||
        ftruncate(lock_, std::ssize(job)) != 0)
      fail("cannot write {}: {}", lockFile().string(), std::strerror(errno));
    return keeps_ = true;
  }

  void requireClaimedBy(const std::string &job, bool renews) override {
    if (!isLockInPlace()) {
      if (!renews) fail("the checkpoint folder {} has been removed meanwhile", folder());
      close(std::exchange(lock_, -1));
      keeps_ = false;
      claim(job);
    }
    // On NFS, closing any descriptor of the file could release the lock.
    std::string owner(2 * job.size(), '\0');
    owner.resize(std::max<ssize_t>(pread(lock_, owner.data(), owner.size(), 0), 0));
    // An empty lock file means that the keeper has not written its job's name yet.
    if (owner != job && !owner.empty())
      fail("the checkpoint folder {} is in use by another job ({})", folder(), owner);
  }

  std::map<std::int64_t, bool> list() override {
    std::map<std::int64_t, bool> steps;
    std::error_code error;
    for (const fs::directory_entry &entry : fs::directory_iterator(folder(), error)) {
      if (const auto step = stepOf(entry.path().filename().native()))
        steps[*step] = !fetch(*step, kManifestFile).empty();
    }
    if (error && error != std::errc::no_such_file_or_directory)
      fail("cannot read the folder {}: {}", folder(), error.message());
    return steps;
  }

  void write(std::int64_t step, const std::string &name, const ByteSource &source) override {
    std::error_code error;
    fs::create_directories(locate(step), error);
    if (error) fail("cannot make the folder {}: {}", locate(step), error.message());
    streamFile(locate(step, name), source, /*durable=*/true);
  }

  fs::path fetch(std::int64_t step, const std::string &name) override {
    const fs::path file = locate(step, name);
    std::error_code ignored;  // Whoever opens the file reports the error.
    return fs::status(file, ignored).type() == fs::file_type::not_found ? fs::path() : file;
  }

  void remove(std::int64_t step) override {
    std::error_code error;
    fs::remove(locate(step, kManifestFile), error);
    if (error && error != std::errc::not_a_directory)
      fail("cannot remove {}: {}", locate(step, kManifestFile), error.message());
    for (const fs::directory_entry &entry : fs::directory_iterator(locate(step), error)) {
      if (isOwnFile(entry.path().filename().native())) fs::remove(entry, error);
    }
    rmdir(locate(step).c_str());
  }

 private:
  [[nodiscard]] fs::path lockFile() const { return fs::path(folder()) / kLockFile; }

  [[nodiscard]] bool isLockInPlace() const {
    struct stat held{};
    struct stat named{};
    return fstat(lock_, &held) == 0 && stat(lockFile().c_str(), &named) == 0 &&
           held.st_ino == named.st_ino;
  }

  int lock_ = -1;
  bool keeps_ = false;
};

}  // namespace

std::string Store::locate(std::int64_t step, std::string_view name) const {
  return fmt::format("{}{}{}{}{}{}", folder_, folder_.ends_with('/') ? "" : "/", kStepPrefix, step,
                     name.empty() ? "" : "/", name);
}

std::optional<std::int64_t> stepOf(std::string_view name) {
  std::int64_t step = -1;
  if (name.starts_with(kStepPrefix))
    std::from_chars(name.begin() + kStepPrefix.size(), name.end(), step);
  if (step < 0 || name != fmt::format("{}{}", kStepPrefix, step)) return std::nullopt;
  return step;
}

std::unique_ptr<Store> openLocalStore(std::string folder) {
  return std::make_unique<LocalStore>(std::move(folder));
}

}  // namespace fleet::checkpoint
