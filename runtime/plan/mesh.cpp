#include "runtime/plan/mesh.h"

#include <algorithm>
#include <ranges>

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

/// Traces a whole part, and gives its stretches in bytes.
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

/// Whether the axes are known, in their order, and count through exactly so many trainers.
bool axesCover(const Mesh &mesh, int trainers) {
  constexpr std::array kInnermostFirst = {kTensorAxis, kShardingAxis, kDataAxis, kStagesAxis};
  const auto *next = kInnermostFirst.begin();
  int stride = 1;
  for (const Axis &axis : mesh.axes() | std::views::reverse) {
    next = std::find(next, kInnermostFirst.end(), axis.name());
    if (next == kInnermostFirst.end() || !isValidAxis(axis) || axis.stride() != stride)
      return false;
    ++next;
    stride *= axis.size();
  }
  return stride == trainers;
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

void addAxis(Mesh &mesh, std::string_view name, int size) {
  for (Axis &earlier : *mesh.mutable_axes()) earlier.set_stride(earlier.stride() * size);
  Axis &axis = *mesh.add_axes();
  axis.set_name(std::string(name));
  axis.set_size(size);
  axis.set_stride(1);
}

int sizeOfAxis(const Mesh &mesh, std::string_view name) {
  const auto found = std::ranges::find(mesh.axes(), name, &Axis::name);
  return found == mesh.axes().end() ? 1 : found->size();
}

void migrateMesh(Mesh &mesh, int trainers) {
  const std::int64_t model =
      productOf(std::to_array<std::int64_t>({mesh.pipeline(), mesh.sharding(), mesh.tensor()}));
  if (model == 0 || trainers < model || trainers % model != 0) return;
  Mesh named;
  for (const auto &[name, size] :
       {std::pair(kStagesAxis, mesh.pipeline()),
        std::pair(kDataAxis, static_cast<int>(trainers / model)),
        std::pair(kShardingAxis, mesh.sharding()), std::pair(kTensorAxis, mesh.tensor())}) {
    if (size > 1 || name == kDataAxis) addAxis(named, name, size);
  }
  *named.mutable_groups() = mesh.axes();
  *named.mutable_channels() = mesh.channels();
  mesh = std::move(named);
}

Place::Place(const Job &job, int rank) {
  const int tensor = sizeOfAxis(job.mesh(), kTensorAxis);
  stageSize = job.trainers() / sizeOfAxis(job.mesh(), kStagesAxis);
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
  const auto fits = [&](const Axis &axis) {
    return isValidAxis(axis) && job.trainers() % (axis.size() * axis.stride()) == 0;
  };
  const auto connects = [&](const HandOver &channel) {
    const auto [low, high] = std::minmax({channel.source(), channel.target()});
    return low >= 0 && low < high && high < sizeOfAxis(mesh, kStagesAxis);
  };
  return job.trainers() <= kMostRanks && axesCover(mesh, job.trainers()) &&
         std::ranges::all_of(mesh.groups(), fits) && std::ranges::all_of(mesh.channels(), connects);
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
