#include "runtime/plan/mesh.h"

#include <algorithm>

namespace fleet::plan {
namespace {

constexpr int kMostRanks = 1 << 12;

/// Elements that lie side by side both in a part and in what it was cut from.
struct Stretch {
  std::int64_t inPart, inWhole, count;
};

/// Follows a stretch back through the first `cuts` cuts.
void trace(const Holding &holding, int rank, int cuts, Stretch rest,
           const std::function<void(const Stretch &)> &visit) {
  if (cuts == 0) return visit(rest);
  const Cut &cut = holding.cuts(cuts - 1);
  const std::int64_t row = cut.chunk() * cut.inner();
  const std::int64_t begin = coordinateOf(rank, cut.axis()) * row;
  const std::int64_t filled = std::clamp<std::int64_t>(cut.extent() * cut.inner() - begin, 0, row);
  while (rest.count > 0) {
    const auto [outer, within] = std::div(rest.inWhole, row);
    const std::int64_t count = std::min(rest.count, row - within);
    if (within < filled) {
      trace(holding, rank, cuts - 1,
            {rest.inPart, outer * cut.extent() * cut.inner() + begin + within,
             std::min(count, filled - within)},
            visit);
    }
    rest = {rest.inPart + count, rest.inWhole + count, rest.count - count};
  }
}

/// The same for the whole part, in bytes.
void traceBytes(const Holding &holding, int rank, std::size_t partBytes,
                const std::function<void(const Stretch &)> &visit) {
  const auto size = static_cast<std::int64_t>(partBytes) / holding.count();
  trace(holding, rank, holding.cuts_size(), {0, 0, holding.count()}, [&](const Stretch &stretch) {
    visit({stretch.inPart * size, stretch.inWhole * size, stretch.count * size});
  });
}

bool isValidAxis(const Axis &axis) {
  return axis.size() > 0 && axis.size() <= kMostRanks && axis.stride() > 0 &&
         axis.stride() <= kMostRanks;
}

/// Zero if a factor is not positive, or the product is huge.
std::int64_t productOf(std::span<const std::int64_t> factors) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 44;
  std::int64_t product = 1;
  for (const std::int64_t factor : factors) {
    if (factor < 1 || factor > kLargest / product) return 0;
    product *= factor;
  }
  return product;
}

}  // namespace

Place::Place(const Job &job, int rank) {
  const int tensor = std::max(job.mesh().tensor(), 1);
  stageSize = job.trainers() / std::max(job.mesh().pipeline(), 1);
  stage = rank / stageSize;
  replica = rank % stageSize / tensor;
  replicas = stageSize / tensor;
}

bool isHeldBy(const Holding &holding, const Job &job, int rank) {
  return !holding.has_server() &&
         (!holding.has_stage() || holding.stage() == Place(job, rank).stage);
}

int firstHolderLike(const Holding &holding, const Job &job, int rank) {
  int first = holding.stage() * Place(job, rank).stageSize;
  for (const Cut &cut : holding.cuts())
    first += coordinateOf(rank, cut.axis()) * cut.axis().stride();
  return first;
}

bool isValidMesh(const Job &job) {
  if (!job.has_mesh()) return true;
  const Mesh &mesh = job.mesh();
  const std::int64_t model =
      productOf(std::to_array<std::int64_t>({mesh.pipeline(), mesh.sharding(), mesh.tensor()}));
  const auto fits = [&](const Axis &axis) {
    return isValidAxis(axis) && job.trainers() % (axis.size() * axis.stride()) == 0;
  };
  const auto connects = [&](const HandOver &channel) {
    const auto [low, high] = std::minmax({channel.source(), channel.target()});
    return low >= 0 && low < high && high < mesh.pipeline();
  };
  return model > 0 && job.trainers() > 0 && job.trainers() <= kMostRanks &&
         job.trainers() % model == 0 && std::ranges::all_of(mesh.axes(), fits) &&
         std::ranges::all_of(mesh.channels(), connects);
}

bool hasValidCuts(const Holding &holding) {
  if (holding.stage() < 0 || holding.stage() >= kMostRanks || holding.cuts_size() > 2) return false;
  std::int64_t elements =
      productOf({holding.shape().data(), holding.shape().data() + holding.shape_size()});
  for (const Cut &cut : holding.cuts()) {
    if (!isValidAxis(cut.axis()) || elements == 0 ||
        elements != productOf(std::array{cut.outer(), cut.extent(), cut.inner()}))
      return false;
    elements = productOf(std::array{cut.outer(), cut.chunk(), cut.inner()});
    if (cut.chunk() > cut.extent() || cut.chunk() * cut.axis().size() < cut.extent()) return false;
  }
  return elements > 0 && elements == holding.count();
}

void takePart(const Holding &holding, int rank, std::span<const std::byte> whole,
              std::span<std::byte> part) {
  std::ranges::fill(part, std::byte{0});
  traceBytes(holding, rank, part.size(), [&](const Stretch &stretch) {
    std::copy_n(&whole[stretch.inWhole], stretch.count, &part[stretch.inPart]);
  });
}

void placePart(const Holding &holding, int rank, std::span<const std::byte> part,
               std::span<std::byte> whole) {
  traceBytes(holding, rank, part.size(), [&](const Stretch &stretch) {
    std::copy_n(&part[stretch.inPart], stretch.count, &whole[stretch.inWhole]);
  });
}

}  // namespace fleet::plan
