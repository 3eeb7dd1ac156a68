#include <cstdlib>
#include <pugixml.hpp>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/base/hadoop.h"
#include "runtime/download/open_file.h"
#include "runtime/download/source.h"

namespace fleet::download {
namespace {

namespace fs = std::filesystem;

constexpr const char *kCopy = "copy";

/// The total size of a folder's files. All count, because Hadoop writes under a name of its own
/// until the copy is complete.
std::uint64_t bytesIn(const fs::path &folder) {
  std::uint64_t bytes = 0;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder)) {
    std::error_code renamed;
    const std::uint64_t size = entry.file_size(renamed);
    if (!renamed) bytes += size;
  }
  return bytes;
}

/// Writes a file for Hadoop's -conf. A password in the arguments would show in the list of
/// processes.
void writeUgi(const fs::path &file, const std::string &ugi) {
  pugi::xml_document document;
  pugi::xml_node property = document.append_child("configuration").append_child("property");
  property.append_child("name").text() = "hadoop.job.ugi";
  property.append_child("value").text() = ugi.c_str();
  if (!document.save_file(file.c_str()))
    fail("cannot write {}: {}", file.string(), describe(errno));
}

class HadoopSource : public Source {
 public:
  HadoopSource(const Settings &settings, fs::path scratch)
      : settings_(settings),
        scratch_(std::move(scratch)),
        hadoop_(settings.hadoopHome, settings.javaHome) {
    hadoop_.define("fs.default.name", settings.fileSystem);
    // Apache Hadoop does not read hadoop.job.ugi, and takes the user from this variable.
    if (!settings.ugi.empty())
      hadoop_.setVariable("HADOOP_USER_NAME", settings.ugi.substr(0, settings.ugi.find(',')));
  }

  std::string locate(const std::string &name) const override {
    std::string path = joinRemote(settings_.dataPath, name);
    if (settings_.fileSystem.empty() || !path.starts_with('/')) return path;
    return joinRemote(settings_.fileSystem, path.substr(1));
  }

  void fetch(const std::string &name, const fs::path &file,
             ProgressReporter &progress) const override {
    std::string unique = scratch_ / "hadoop-XXXXXX";
    if (!mkdtemp(unique.data())) fail("cannot create {}: {}", unique, describe(errno));
    const fs::path log = fs::path(unique) / "log";
    const fs::path folder = fs::path(unique) / "out";
    fs::create_directory(folder);

    std::uint64_t received = 0;
    Clock::time_point heard = Clock::now();
    const auto watch = [&] {
      if (const std::uint64_t bytes = bytesIn(folder); bytes > received) {
        progress.receive(bytes - std::exchange(received, bytes));
        heard = Clock::now();
      }
      if (Clock::now() - heard > settings_.stallTimeout) {
        throw TransientError(fmt::format("no data came from hadoop for {} s (stall_timeout){}",
                                         settings_.stallTimeout.count(), Hadoop::endOf(log)));
      }
    };
    // Hadoop reads the destination as a URI, so it gets a plain name in its working folder.
    const std::string remote = joinRemote(settings_.dataPath, name);
    std::vector<std::string> arguments{"-get", Hadoop::literal(remote), kCopy};
    if (!settings_.ugi.empty()) {
      writeUgi(fs::path(unique) / "ugi.xml", settings_.ugi);  // Only this user can enter `unique`.
      arguments.insert(arguments.begin(), {"-conf", "../ugi.xml"});
    }
    const std::string failure = hadoop_.run(arguments, folder, log, watch);
    if (!failure.empty()) {
      if (Hadoop::foundNothing(log, "-get", remote)) throw Error(failure);
      fs::remove_all(folder);
      throw TransientError(failure);
    }
    if (fs::is_directory(folder / kCopy)) fail("it is a folder, not a file");
    if (!fs::exists(folder / kCopy)) fail("hadoop wrote no file{}", Hadoop::endOf(log));
    fs::rename(folder / kCopy, file);
  }

 private:
  Settings settings_;
  fs::path scratch_;
  Hadoop hadoop_;
};

}  // namespace

std::unique_ptr<Source> makeHadoopSource(const Settings &settings, const fs::path &scratch) {
  return std::make_unique<HadoopSource>(settings, scratch);
}

}  // namespace fleet::download
