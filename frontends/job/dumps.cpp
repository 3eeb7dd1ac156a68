#include "frontends/job/dumps.h"

#include <fmt/format.h>

#include <mutex>

namespace fleet::frontend {

void dumpAsAsked(Graph &graph, std::filesystem::path folder) {
  const char *usual = std::getenv("FLEET_DUMP_IR");
  if (folder.empty() && usual != nullptr) folder = usual;
  if (folder.empty() || graph.isDumped) return;

  static std::mutex mutex;
  static std::map<std::pair<std::filesystem::path, bool>, int> programs;
  folder = std::filesystem::absolute(folder).lexically_normal();
  const std::scoped_lock lock(mutex);
  if (const int number = ++programs[{folder, graph.trains()}]; number > 1) {
    folder /= fmt::format("{}-{}", graph.trains() ? "program" : "forward", number);
  } else if (!graph.trains()) {
    folder /= "forward";
  }
  graph.dumpTo(folder);
}

}  // namespace fleet::frontend
