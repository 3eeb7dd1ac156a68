#include "runtime/job/edits.h"

#include <xxhash.h>

#include <set>

#include "runtime/base/fail.h"
#include "runtime/base/storage.h"
#include "runtime/core/binding.h"
#include "runtime/distributed/cluster/exchange.h"
#include "runtime/plan/mesh.h"
#include "runtime/tables/row_store.h"

namespace fleet::runtime {

Edits::Edits(const plan::Job &job, int rank, plan::Holdings holdings, Scope scope)
    : job_(job), rank_(rank), holdings_(std::move(holdings)), scope_(std::move(scope)) {
  std::set<std::string> seen;
  for (std::size_t index = 0; index < holdings_.size(); ++index) {
    const plan::Holding &holding = holdings_[index];
    // Each trainer has sums of its own for a window of gradient merge.
    if (isOfWindow(holding) || !seen.insert(holding.name()).second) continue;
    Tensor *variable = scope_.find_var(holding.name());
    Table *table = isHashed(holding) && !holding.has_server() && !isGeoState(holding)
                       ? scope_.find_table(holding.name())
                       : nullptr;
    if (variable != nullptr || table != nullptr) watched_.push_back({index, variable, table});
  }
  take();
  noteStep();
}

void Edits::noteStep() { stepped_ = Storage::now(); }

void Edits::keepThrough(const std::function<void()> &closingStep) {
  std::vector<std::pair<Tensor *, Tensor>> kept;
  for (const auto &[holding, variable, table] : watched_) {
    if (variable != nullptr && holdings_[holding].kind() == plan::Holding::PARAMETER &&
        Storage::of(*variable)->editTime() > stepped_)
      kept.emplace_back(variable, variable->clone());
  }
  closingStep();
  for (const auto &[variable, value] : kept) variable->set(value);
  noteStep();
}

bool Edits::isEdited(const Watched &watched) const {
  if (watched.table != nullptr) return static_cast<RowStore *>(watched.table)->digestOfSets != 0;
  return Storage::of(*watched.variable)->editTime() > since_;
}

bool Edits::any() const {
  return std::ranges::any_of(watched_, [&](const Watched &watched) { return isEdited(watched); });
}

std::uint64_t Edits::lastOfModel() const {
  std::uint64_t last = 0;
  for (const Watched &watched : watched_) {
    if (watched.variable != nullptr && holdings_[watched.holding].kind() != plan::Holding::STATE)
      last = std::max(last, Storage::of(*watched.variable)->editTime());
  }
  return last;
}

std::vector<std::string> Edits::take() {
  std::vector<std::string> names;
  for (const Watched &watched : watched_) {
    if (watched.table != nullptr) {
      static_cast<RowStore *>(watched.table)->digestOfSets = 0;
    } else if (isEdited(watched)) {
      names.push_back(holdings_[watched.holding].name());
    }
  }
  since_ = Storage::now();
  return names;
}

std::map<std::size_t, std::map<int, std::uint64_t>> Edits::gatherNotices(Group &trainers) {
  std::vector<Notice> own;
  for (const Watched &watched : watched_) {
    if (!isEdited(watched)) continue;
    const std::span bytes = watched.table ? std::span<std::byte>() : watched.variable->bytes();
    own.push_back({watched.holding, watched.table != nullptr
                                        ? static_cast<RowStore *>(watched.table)->digestOfSets
                                        : XXH3_64bits(bytes.data(), bytes.size())});
  }
  const std::vector sizes = gatherAll(trainers, own.size() * sizeof(Notice));
  std::vector<Notice> all(std::reduce(sizes.begin(), sizes.end()) / sizeof(Notice));
  trainers.allGather(std::as_bytes(std::span(own)), sizes, std::as_writable_bytes(std::span(all)));

  std::map<std::size_t, std::map<int, std::uint64_t>> editors;
  auto next = all.begin();
  for (int rank = 0; rank < trainers.size(); ++rank) {
    for (const auto end = next + sizes[rank] / sizeof(Notice); next != end; ++next)
      editors[next->holding][rank] = next->hash;
  }
  return editors;
}

std::vector<std::string> Edits::share(Group &trainers) {
  std::vector<std::string> names;
  for (const auto &[index, editors] : gatherNotices(trainers)) {
    const plan::Holding &holding = holdings_.at(index);
    spread(trainers, holding, editors);
    if (!isHashed(holding)) names.push_back(holding.name());
  }
  take();
  return names;
}

void Edits::spread(Group &trainers, const plan::Holding &holding,
                   const std::map<int, std::uint64_t> &editors) {
  // In a mesh, only the trainers that have the same part of a variable are to agree.
  const auto partOf = [&](int rank) { return firstHolderLike(holding, job_, rank); };
  std::map<int, int> sources;  // By part, the first trainer that has edited it.
  for (const auto &[rank, hash] : editors) {
    const int source = sources.try_emplace(partOf(rank), rank).first->second;
    if (editors.at(source) == hash) continue;
    fail(
        "trainers {} and {} have set '{}' to different values; set the same, or set it on one only",
        source, rank, holding.name());
  }
  std::set<int> senders;
  for (int rank = 0; rank < trainers.size(); ++rank) {
    // Each trainer has a copy of a dense parameter of the servers.
    if (editors.contains(rank) || !(holding.has_server() || isHeldBy(holding, job_, rank)))
      continue;
    if (isHashed(holding)) {
      fail("trainer {} has set rows of '{}', but trainer {} has not; each has a copy of that table",
           editors.begin()->first, holding.name(), rank);
    }
    if (const auto source = sources.find(partOf(rank)); source != sources.end())
      senders.insert(source->second);
  }
  for (const int sender : senders) {
    const Tensor *own = scope_.find_var(holding.name());
    const bool takes = own != nullptr && partOf(rank_) == partOf(sender);
    std::vector<std::byte> unused;
    if (!takes) unused.resize(holding.count() * elementBytes(holding.dtype()));
    const std::span<std::byte> value = takes ? own->bytes() : unused;
    std::vector<std::size_t> sizes(trainers.size());
    sizes[sender] = value.size();
    trainers.allGather(value.first(sizes[rank_]), sizes, value);
    if (takes) Storage::of(*own)->noteEdit();
  }
}

}  // namespace fleet::runtime
