#include "tests/fuzz/fuzz.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMark = "\n--\n";

struct Folder {
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path = fs::temp_directory_path() / fmt::format("fleet-fuzz-{}", getpid());
};

}  // namespace

const fs::path &folder() {
  static const Folder folder;
  [[maybe_unused]] static const bool kIsMade = fs::create_directories(folder.path);
  return folder.path;
}

fs::path asFile(std::string_view bytes, const fs::path &name) {
  fs::path path = folder() / name;
  if (name.has_parent_path()) fs::create_directories(path.parent_path());
  // Not writeFile, whose Error would be a pass.
  require(!(std::ofstream(path, std::ios::binary) << bytes << std::flush).fail(),
          "the input can be written");
  return path;
}

std::string join(const std::vector<std::string> &parts) {
  return fmt::to_string(fmt::join(parts, kMark));
}

std::string_view takePart(std::string_view &bytes) {
  const std::string_view part = bytes.substr(0, bytes.find(kMark));
  bytes.remove_prefix(std::min(part.size() + kMark.size(), bytes.size()));
  return part;
}

void require(bool holds, std::string_view claim) {
  if (!holds) throw std::logic_error(fmt::format("it is false that {}", claim));
}

void runCase(std::span<const Case> cases, std::string_view bytes) {
  if (!bytes.empty())
    cases[static_cast<std::uint8_t>(bytes[0]) % cases.size()].run(bytes.substr(1));
}

std::vector<std::string> seedsOf(std::span<const Case> cases) {
  std::vector<std::string> all;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    for (const std::string &seed : cases[i].seeds) all.push_back(static_cast<char>(i) + seed);
  }
  return all;
}

}  // namespace fleet::fuzz

/// Writes the seeds to the folder FLEET_FUZZ_CORPUS. One that gives an Error ends the run, since it
/// would reach little.
extern "C" int LLVMFuzzerInitialize(int * /*argc*/, char *** /*argv*/) {
  const char *corpus = std::getenv("FLEET_FUZZ_CORPUS");
  if (corpus == nullptr) return 0;
  int index = 0;
  for (const std::string &seed : fleet::fuzz::seeds()) {
    fleet::writeFile(fmt::format("{}/seed-{}", corpus, index++), seed);
    fleet::fuzz::run(seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size) {
  try {
    fleet::fuzz::run({reinterpret_cast<const char *>(data), size});
  } catch (const fleet::Error &error) {
    fleet::fuzz::require(*error.what() != '\0', "an error has a message");
  }
  return 0;
}
