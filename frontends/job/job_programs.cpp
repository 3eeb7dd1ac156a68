#include "frontends/job/job_programs.h"

#include <set>

#include "fleet/error.h"
#include "frontends/planner/search.h"
#include "llvm/Support/xxhash.h"
#include "runtime/base/fail.h"
#include "runtime/job/status_exchange.h"

namespace fleet::frontend {
namespace {

/// The blocks of each parameter that servers hold for a program, as text that can be compared.
std::map<std::string, std::string> placementOf(Graph &graph) {
  std::map<std::string, std::string> placement;
  const plan::Job job = passes::describeJob(graph.runnable());
  for (const plan::Block &block : job.blocks())
    placement[block.variable()] += block.SerializeAsString();
  return placement;
}

[[noreturn]] void refuseProgram(const JobPrograms::Entry &entry, const std::string &why) {
  throw CompileError(fmt::format("{}: minimize: {}", entry.place, why));
}

}  // namespace

bool JobPrograms::needsOwnJob(Graph &graph) {
  const ir::ModuleOp program = graph.runnable();
  return graph.isDivided() || program->hasAttr(ir::kAsyncAttr) ||
         program->hasAttr(ir::kClosingStepAttr);
}

bool JobPrograms::sharesStartupWith(const Graph &graph) const {
  return llvm::any_of(all(), [&](const std::shared_ptr<Graph> &own) {
    return llvm::any_of(own->startups, [&](int number) { return graph.startups.contains(number); });
  });
}

std::shared_ptr<Graph> JobPrograms::at(int number) const {
  std::shared_ptr<Graph> graph = entries_.at(number).graph.lock();
  if (!graph) fail("the program's job has been replaced by a later minimize");
  return graph;
}

std::vector<std::shared_ptr<Graph>> JobPrograms::all() const {
  std::vector<std::shared_ptr<Graph>> graphs;
  graphs.reserve(entries_.size());
  for (int number = 0; number < size(); ++number) graphs.push_back(at(number));
  return graphs;
}

std::vector<std::string> JobPrograms::places() const {
  std::vector<std::string> places(entries_.size());
  std::ranges::transform(entries_, places.begin(), &Entry::place);
  return places;
}

void JobPrograms::add(const Entry &entry) {
  JobPrograms wanted = *this;
  const auto known = llvm::find_if(
      wanted.entries_, [&](const Entry &own) { return own.graph.lock() == entry.graph.lock(); });
  (known == wanted.entries_.end() ? wanted.entries_.emplace_back() : *known) = entry;
  if (wanted.size() > 1) wanted.requireOneJob();
  // Dealing blocks out in turn depends on a program's other parameters, but a hash does not.
  if (wanted.findMisplaced()) {
    for (Entry &each : wanted.entries_) {
      each.distribution.strategy.split_method = "HashName";
      planner::distribute(*each.graph.lock(), each.distribution);
    }
  }
  if (const std::optional<std::string> name = wanted.findMisplaced()) {
    refuseProgram(entry, fmt::format("two programs update '{}', but servers would hold it "
                                     "differently for each; give both the same optimizer, "
                                     "is_sparse, slice_var_up and min_block_size",
                                     *name));
  }
  if (wanted.size() > 1) wanted.requireFreshCopies();
  *this = std::move(wanted);
}

void JobPrograms::requireOneJob() const {
  const Entry &last = entries_.back();
  if (size() > runtime::kMostPrograms)
    refuseProgram(last, fmt::format("a job has at most {} programs", runtime::kMostPrograms));
  for (const Entry &entry : entries_) {
    if (needsOwnJob(*entry.graph.lock())) {
      refuseProgram(last, fmt::format("a job with several programs cannot use a_sync, "
                                      "gradient_merge, localsgd, sharding, pipeline or "
                                      "tensor_parallel, but the program minimized at {} does",
                                      entry.place));
    }
    if (entry.distribution.strategy.use_hierarchical_allreduce !=
        last.distribution.strategy.use_hierarchical_allreduce) {
      refuseProgram(last, fmt::format("use_hierarchical_allreduce is for the whole job, but the "
                                      "program minimized at {} has another value",
                                      entry.place));
    }
  }
}

std::optional<std::string> JobPrograms::findMisplaced() const {
  if (size() == 1) return std::nullopt;
  std::map<std::string, std::string> known;
  for (const std::shared_ptr<Graph> &graph : all()) {
    for (const auto &[name, blocks] : placementOf(*graph)) {
      if (known.try_emplace(name, blocks).first->second != blocks) return name;
    }
  }
  return std::nullopt;
}

void JobPrograms::requireFreshCopies() const {
  const plan::Job job = describe();
  for (const Entry &entry : entries_) {
    Graph &graph = *entry.graph.lock();
    const std::map<std::string, std::string> own = placementOf(graph);
    auto trainer = graph.runnable().lookupSymbol<ir::RoleOp>(graph.roleOf(kTrainers, 0));
    llvm::StringSet<> written;
    ir::findFunc(trainer, kMain).walk([&](ir::WriteOp write) { written.insert(write.getVar()); });
    for (const plan::Block &block : job.blocks()) {
      const std::string &name = block.variable();
      if (own.contains(name) || graph.source().lookupSymbol(name) == nullptr) continue;
      if (block.kind() != plan::Block::DENSE) {
        refuseProgram(entry, fmt::format("only the servers have the table '{}', which another "
                                         "program updates and this one does not; make it an "
                                         "embedding with is_sparse off, or use all-reduce",
                                         name));
      }
      if (written.contains(name)) {
        refuseProgram(entry, fmt::format("this program changes '{}' on the trainers, but another "
                                         "updates it on the servers; use all-reduce",
                                         name));
      }
    }
  }
}

plan::Job JobPrograms::describe() const {
  plan::Job job = passes::describeJob(at(0)->runnable());
  std::set<std::string> served;
  for (const plan::Block &block : job.blocks()) served.insert(block.name());
  for (int number = 1; number < size(); ++number) {
    const plan::Job other = passes::describeJob(at(number)->runnable());
    for (const plan::Block &block : other.blocks()) {
      if (served.insert(block.name()).second) *job.add_blocks() = block;
    }
    job.set_fingerprint(
        fmt::format("{:016x}", llvm::xxh3_64bits(job.fingerprint() + other.fingerprint())));
  }
  return job;
}

plan::Holdings JobPrograms::holdings(int devices) const {
  if (size() == 1) return passes::describeHoldings(at(0)->onDevices(devices).runnable());
  std::set<std::string> served;
  const plan::Job job = describe();
  for (const plan::Block &block : job.blocks()) served.insert(block.variable());
  plan::Holdings holdings;
  std::map<std::pair<std::string, int>, std::size_t> known;  // By the name and the server.
  for (const std::shared_ptr<Graph> &graph : all()) {
    for (const plan::Holding &held :
         passes::describeHoldings(graph->onDevices(devices).runnable())) {
      if (!held.has_server() && served.contains(held.name())) continue;
      const auto [entry, isNew] = known.try_emplace(
          std::pair(held.local(), held.has_server() ? held.server() : -1), holdings.size());
      if (isNew) holdings.push_back(held);
      // One program's parameter may be frozen in another.
      if (held.kind() == plan::Holding::PARAMETER) holdings[entry->second] = held;
    }
  }
  return holdings;
}

std::vector<std::string> JobPrograms::modelVariables(int rank) const {
  std::vector<std::string> names = at(0)->modelVariables(rank);
  for (int number = 1; number < size(); ++number) {
    for (const std::string &name : at(number)->modelVariables(rank)) {
      if (!llvm::is_contained(names, name)) names.push_back(name);
    }
  }
  return names;
}

}  // namespace fleet::frontend
