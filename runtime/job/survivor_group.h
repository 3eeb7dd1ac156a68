#pragma once

#include "runtime/distributed/cluster/cluster.h"

namespace fleet::runtime {

/// The trainers, with collectives that go through the control service. Such a collective is slow,
/// but outlives a lost trainer, who is left out of sums and whose part of an all-gather is zeros.
class SurvivorGroup final : public Group {
 public:
  explicit SurvivorGroup(Cluster &cluster) : cluster_(cluster) {}

  [[nodiscard]] int rank() const override { return cluster_.group().rank(); }
  [[nodiscard]] int size() const override { return cluster_.group().size(); }
  [[nodiscard]] Transport transport() const override { return Transport::None; }
  [[nodiscard]] std::int64_t bytesSent() const override { return 0; }

  /// Only sums.
  void allReduce(std::span<float> values, Reduction reduction) override;
  /// From the first trainer that is left.
  void broadcast(std::span<std::byte> bytes) override;
  void allGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                 std::span<std::byte> all) override;

 private:
  Cluster &cluster_;
};

/// Shares `mine` among the trainers. Throws if a trainer gives another size than `sizeOf` its rank.
[[nodiscard]] std::vector<Share> shareAmongTrainers(
    Cluster &cluster, std::span<const std::byte> mine,
    const std::function<std::size_t(int)> &sizeOf = {});

}  // namespace fleet::runtime
