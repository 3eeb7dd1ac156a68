#include "runtime/checkpoint/manifest.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>

#include "runtime/base/fail.h"
#include "runtime/base/sealed.h"
#include "runtime/checkpoint/migrate.h"
#include "runtime/executor/devices.h"

namespace fleet::checkpoint {
namespace {

namespace pb = google::protobuf;

constexpr runtime::Seal kSeal{"checkpoint", 2, "'s manifest"};
constexpr runtime::Seal kFirstSeal{kSeal.kind, 1, kSeal.hint};
/// Sums and products of a few such numbers cannot overflow.
constexpr std::int64_t kLargest = std::int64_t{1} << 56;

bool isCount(std::int64_t number) { return number >= 0 && number < kLargest; }

bool isValid(const Piece &piece) {
  const plan::Holding &holding = piece.holding();
  return isCount(holding.first()) && isCount(holding.count()) && holding.parts() >= 0 &&
         std::ranges::all_of(holding.shape(), isCount) && piece.device() >= 0;
}

bool isValid(const Shard &shard) {
  const Position &at = shard.position();
  const auto isFile = [](const auto &file) {
    constexpr std::int64_t kMostBytes = std::int64_t{1} << 28;
    const std::filesystem::path name = file.first;
    return file.second >= 0 && file.second <= kMostBytes && name.is_relative() &&
           std::ranges::count(name, "..") == 0;
  };
  return std::ranges::all_of(shard.files(), isFile) && shard.devices() >= 1 &&
         shard.devices() <= runtime::kMostDevices &&
         std::ranges::all_of(shard.pieces(), [](const Piece &piece) { return isValid(piece); }) &&
         std::ranges::all_of(std::array{at.step(), at.samples(), at.batches(),
                                        at.batches_per_pass(), at.batch_size()},
                             isCount);
}

bool hasValidLayout(const Manifest &manifest) {
  const auto fitsMesh = [&](const Shard &shard) {
    return !shard.server() && shard.index() >= 0 && shard.index() < manifest.shards_size() &&
           std::ranges::all_of(shard.pieces(), plan::hasValidCuts, &Piece::holding);
  };
  return !manifest.has_mesh() ||
         (isValidMesh(layoutOf(manifest)) && std::ranges::all_of(manifest.shards(), fitsMesh));
}

struct Silence : pb::io::ErrorCollector {
  void AddError(int /*line*/, int /*column*/, const std::string & /*message*/) override {}
};

}  // namespace

std::string fileOf(const Shard &shard) {
  return fmt::format("{}{}.safetensors", shard.server() ? "server" : "trainer", shard.index());
}

plan::Job layoutOf(const Manifest &manifest) {
  plan::Job job;
  job.set_trainers(manifest.shards_size());
  *job.mutable_mesh() = manifest.mesh();
  return job;
}

std::string printManifest(const Manifest &manifest) {
  std::string text;
  pb::TextFormat::PrintToString(manifest, &text);
  return kSeal.close(text);
}

Manifest parseManifest(std::string_view text, const std::string &name) {
  Silence silence;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&silence);
  const bool isFirstVersion = text.starts_with("fleet checkpoint 1\n");
  const std::string body((isFirstVersion ? kFirstSeal : kSeal).open(text, name));
  Manifest manifest;
  const bool isParsed = parser.ParseFromString(body, &manifest);
  if (isFirstVersion && manifest.has_mesh())
    plan::migrateMesh(*manifest.mutable_mesh(), manifest.shards_size());
  if (!isParsed || !isCount(manifest.step()) || manifest.shards().empty() ||
      manifest.shards(0).server() || !hasValidLayout(manifest) ||
      !std::ranges::all_of(manifest.shards(), [](const Shard &shard) { return isValid(shard); })) {
    fail("{} is damaged: it does not describe a checkpoint", name);
  }
  if (isFirstVersion) migrate(manifest);
  return manifest;
}

}  // namespace fleet::checkpoint
