#include "runtime/checkpoint/migrate.h"

#include <algorithm>
#include <map>
#include <set>

namespace fleet::checkpoint {
namespace {

using plan::Holding;

std::vector<Holding *> holdingsIn(Manifest &manifest) {
  std::vector<Holding *> holdings;
  for (Shard &shard : *manifest.mutable_shards()) {
    for (Piece &piece : *shard.mutable_pieces()) holdings.push_back(piece.mutable_holding());
  }
  return holdings;
}

Holding::Purpose purposeOf(std::string_view name) {
  if (name == "@MERGED_STEPS@") return Holding::WINDOW_STEPS;
  if (name.find("@MERGED") != std::string_view::npos) return Holding::WINDOW_SUM;
  return name.ends_with("@EPOCH") ? Holding::EPOCH_COUNTER : Holding::OTHER;
}

/// A checkpoint may number the sums of a loop's gradients after one of its parameters, as in
/// `lstm.bias@GRAD@MERGED2`. A job of the same size declares its own sums in the same order.
void renameNumberedSums(const std::vector<Holding *> &pieces, const plan::Holdings &holdings) {
  std::vector<const Holding *> saved;
  std::vector<const Holding *> own;
  const auto has = [](const auto &sums, const Holding &holding) {
    return std::ranges::any_of(sums, [&](auto *sum) { return sum->name() == holding.name(); });
  };
  const auto note = [&](auto &sums, const Holding &holding) {
    const bool isOfParameter = holding.name().find("@GRAD@MERGED", 1) != std::string::npos;
    if (isOfParameter && !has(sums, holding)) sums.push_back(&holding);
  };
  for (const Holding *piece : pieces) note(saved, *piece);
  for (const Holding &holding : holdings) note(own, holding);
  const auto isNumbered = [&](const Holding *sum) {
    return sum->name().ends_with("@MERGED1") && !has(own, *sum);
  };
  const auto fits = [](const Holding *one, const Holding *other) {
    return one->dtype() == other->dtype() && std::ranges::equal(one->shape(), other->shape());
  };
  if (std::ranges::none_of(saved, isNumbered) || !std::ranges::equal(saved, own, fits)) return;
  std::map<std::string, std::string> names;
  for (std::size_t sum = 0; sum < saved.size(); ++sum) names[saved[sum]->name()] = own[sum]->name();
  for (Holding *piece : pieces) {
    if (const auto found = names.find(piece->name()); found != names.end())
      piece->set_name(found->second);
  }
}

/// A text that is equal for two holdings of the same part of a variable in the same process.
std::string placeOf(Holding holding) {
  // A piece has its own name in the shard, and for a hash table its number of rows.
  holding.clear_local();
  if (isHashed(holding)) holding.clear_count();
  holding.clear_declared();
  holding.clear_parameter();
  return holding.SerializeAsString();
}

}  // namespace

void migrate(Manifest &manifest) {
  manifest.set_is_migrated(true);
  for (Holding *holding : holdingsIn(manifest)) {
    if (holding->kind() == Holding::STATE) holding->set_purpose(purposeOf(holding->name()));
  }
}

void matchToJob(Manifest &manifest, const Holder &holder) {
  const plan::Job &job = holder.job;
  const auto servers = std::ranges::count_if(manifest.shards(), &Shard::server);
  if (!manifest.is_migrated() || servers != job.servers() ||
      manifest.shards_size() - servers != job.trainers())
    return;
  const std::vector<Holding *> pieces = holdingsIn(manifest);
  renameNumberedSums(pieces, holder.all);

  // The fingerprint of version 1 hashed that version's program text, which no job has.
  std::set<std::string> saved;
  std::set<std::string> own;
  for (const Holding *piece : pieces) saved.insert(placeOf(*piece));
  for (const Holding &holding : holder.all) own.insert(placeOf(holding));
  if (saved == own && manifest.async() == job.has_async() && manifest.has_mesh() == job.has_mesh())
    manifest.set_fingerprint(job.fingerprint());
}

}  // namespace fleet::checkpoint
