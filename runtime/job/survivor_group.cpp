#include "runtime/job/survivor_group.h"

#include <cstring>
#include <numeric>

#include "runtime/base/fail.h"

namespace fleet::runtime {

std::vector<Share> shareAmongTrainers(Cluster &cluster, std::span<const std::byte> mine,
                                      const std::function<std::size_t(int)> &sizeOf) {
  std::vector<Share> shares = cluster.share(
      "survivors", Audience::Trainers, {reinterpret_cast<const char *>(mine.data()), mine.size()});
  for (const Share &share : shares) {
    if (share.value.size() != (sizeOf ? sizeOf(share.from.index) : mine.size()))
      fail("{} is in another collective than this trainer", share.from.str());
  }
  return shares;
}

void SurvivorGroup::allReduce(std::span<float> values, Reduction reduction) {
  if (reduction != Reduction::Sum) fail("asynchronous trainers can only sum");
  const std::vector<Share> shares = shareAmongTrainers(cluster_, std::as_bytes(values));
  std::ranges::fill(values, 0.0F);
  for (const Share &share : shares) {
    const std::span terms(reinterpret_cast<const float *>(share.value.data()), values.size());
    std::ranges::transform(values, terms, values.begin(), std::plus());
  }
}

void SurvivorGroup::broadcast(std::span<std::byte> bytes) {
  std::ranges::copy(std::as_bytes(std::span(shareAmongTrainers(cluster_, bytes)[0].value)),
                    bytes.begin());
}

void SurvivorGroup::allGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                              std::span<std::byte> all) {
  const std::vector<Share> shares =
      shareAmongTrainers(cluster_, mine, [&](int rank) { return sizes[rank]; });
  std::ranges::fill(all, std::byte{0});
  for (const auto &[from, value] : shares) {
    std::ranges::copy(std::as_bytes(std::span(value)),
                      all.begin() + std::reduce(sizes.begin(), sizes.begin() + from.index));
  }
}

}  // namespace fleet::runtime
