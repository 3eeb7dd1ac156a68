#include "runtime/distributed/collectives/shared_groups.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/distributed/collectives/shared_collectives.h"

namespace fleet::runtime {
namespace {

class SharedGroup final : public ClosableGroup {
 public:
  explicit SharedGroup(SharedBuffers shared)
      : ClosableGroup(shared.rank(), shared.size(), Transport::SharedMemory),
        shared_(std::move(shared)) {}

  void close() override { shared_.leave(); }

  void reduceScatter(std::span<const float> terms, std::span<float> own) override {
    countSent(terms.size_bytes());
    shared_.begin(CollectiveId::Kind::ReduceScatter, terms.size_bytes());
    collectives::reduceScatter(shared_, terms, own);
  }

 private:
  void runAllReduce(std::span<float> values, Reduction reduction) override {
    shared_.begin(CollectiveId::kindOf(reduction), values.size_bytes());
    collectives::allReduce(shared_, values, reduction);
  }

  void runBroadcast(std::span<std::byte> bytes) override {
    shared_.begin(CollectiveId::Kind::Broadcast, bytes.size());
    collectives::broadcast(shared_, bytes);
  }

  void runAllGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                    std::span<std::byte> all) override {
    shared_.begin(CollectiveId::Kind::AllGather, all.size());
    collectives::allGather(shared_, mine, sizes, all);
  }

  SharedBuffers shared_;
};

std::vector<int> concatenate(const Hosts &hosts) {
  std::vector<int> ranks;
  for (const std::vector<int> &host : hosts) ranks.insert(ranks.end(), host.begin(), host.end());
  return ranks;
}

/// Every collective is one collective in each host's shared memory and one among the hosts'
/// leaders, of the same kind and size. So members that call different collectives always find out,
/// and report what their callers asked for.
class HierarchicalGroup final : public ClosableGroup {
 public:
  HierarchicalGroup(int rank, const Hosts &hosts, SharedBuffers shared,
                    std::unique_ptr<ClosableGroup> leaders)
      : ClosableGroup(rank, static_cast<int>(concatenate(hosts).size()), Transport::Hierarchical),
        hosts_(hosts),
        shared_(std::move(shared)),
        leaders_(std::move(leaders)),
        inRankOrder_(std::ranges::is_sorted(concatenate(hosts))),
        localSizes_(shared_.size()),
        hostSizes_(hosts.size()),
        starts_(size()) {
    while (!std::ranges::binary_search(hosts_[host_], rank)) ++host_;
  }

  void close() override {
    shared_.leave();
    if (leaders_) leaders_->close();
  }

 private:
  void runAllReduce(std::span<float> values, Reduction reduction) override {
    shared_.begin(CollectiveId::kindOf(reduction), values.size_bytes());
    collectives::reduce(shared_, values, reduction);
    if (leaders_) leaders_->allReduce(values, reduction);
    collectives::broadcast(shared_, std::as_writable_bytes(values));
  }

  void runBroadcast(std::span<std::byte> bytes) override {
    shared_.begin(CollectiveId::Kind::Broadcast, bytes.size());
    if (leaders_) leaders_->broadcast(bytes);
    collectives::broadcast(shared_, bytes);
  }

  void runAllGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                    std::span<std::byte> all) override {
    shared_.begin(CollectiveId::Kind::AllGather, all.size());
    if (inRankOrder_) {
      gatherByHost(mine, sizes, all);
      return;
    }
    if (scratch_.size() < all.size()) scratch_.resize(all.size());
    gatherByHost(mine, sizes, std::span(scratch_).first(all.size()));
    std::exclusive_scan(sizes.begin(), sizes.end(), starts_.begin(), std::size_t{0});
    const std::byte *part = scratch_.data();
    for (const std::vector<int> &host : hosts_) {
      for (const int member : host) {
        std::copy_n(part, sizes[member], all.data() + starts_[member]);
        part += sizes[member];
      }
    }
  }

  /// Gathers the parts in the order of the hosts, which need not be the order of the ranks.
  void gatherByHost(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                    std::span<std::byte> all) {
    const auto sizeOf = [&](int member) { return sizes[member]; };
    std::ranges::transform(hosts_[host_], localSizes_.begin(), sizeOf);
    std::ranges::transform(hosts_, hostSizes_.begin(), [&](const std::vector<int> &host) {
      return std::transform_reduce(host.begin(), host.end(), std::size_t{0}, std::plus<>(), sizeOf);
    });
    const std::span<std::byte> local =
        all.subspan(std::reduce(hostSizes_.begin(), hostSizes_.begin() + host_), hostSizes_[host_]);

    collectives::allGather(shared_, mine, localSizes_, local);
    if (leaders_) leaders_->allGather(local, hostSizes_, all);
    collectives::broadcast(shared_, all);
  }

  Hosts hosts_;
  int host_ = 0;
  SharedBuffers shared_;
  std::unique_ptr<ClosableGroup> leaders_;
  bool inRankOrder_;  // Whether listing the members host by host puts them in rank order.

  // These vectors are kept between all-gathers, so that a steady step allocates nothing.
  std::vector<std::size_t> localSizes_;
  std::vector<std::size_t> hostSizes_;
  std::vector<std::size_t> starts_;
  std::vector<std::byte> scratch_;
};

}  // namespace

std::unique_ptr<ClosableGroup> makeSharedGroup(SharedBuffers shared) {
  return std::make_unique<SharedGroup>(std::move(shared));
}

std::unique_ptr<ClosableGroup> makeHierarchicalGroup(int rank, const Hosts &hosts,
                                                     SharedBuffers shared,
                                                     std::unique_ptr<ClosableGroup> leaders) {
  return std::make_unique<HierarchicalGroup>(rank, hosts, std::move(shared), std::move(leaders));
}

}  // namespace fleet::runtime
