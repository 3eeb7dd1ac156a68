#include "runtime/distributed/collectives/shared_groups.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/distributed/collectives/shared_collectives.h"

namespace fleet::runtime {
namespace {

class SharedGroup final : public ClosableGroup {
 public:
  explicit SharedGroup(Board board)
      : ClosableGroup(board.rank(), board.size(), Transport::SharedMemory),
        board_(std::move(board)) {}

  void close() override { board_.leave(); }

  void reduceScatter(std::span<const float> terms, std::span<float> own) override {
    countSent(terms.size_bytes());
    board_.begin(Signature::Kind::ReduceScatter, terms.size_bytes());
    collectives::reduceScatter(board_, terms, own);
  }

 private:
  void runAllReduce(std::span<float> values, Reduction reduction) override {
    board_.begin(Signature::kindOf(reduction), values.size_bytes());
    collectives::allReduce(board_, values, reduction);
  }

  void runBroadcast(std::span<std::byte> bytes) override {
    board_.begin(Signature::Kind::Broadcast, bytes.size());
    collectives::broadcast(board_, bytes);
  }

  void runAllGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                    std::span<std::byte> all) override {
    board_.begin(Signature::Kind::AllGather, all.size());
    collectives::allGather(board_, mine, sizes, all);
  }

  Board board_;
};

std::vector<int> concatenate(const Hosts &hosts) {
  std::vector<int> ranks;
  for (const std::vector<int> &host : hosts) ranks.insert(ranks.end(), host.begin(), host.end());
  return ranks;
}

/// Every collective is one collective on each board and one among the leaders, of the same kind and
/// size. So members that are out of step meet somewhere, and report what their callers asked for.
class HierarchicalGroup final : public ClosableGroup {
 public:
  HierarchicalGroup(int rank, const Hosts &hosts, Board board,
                    std::unique_ptr<ClosableGroup> leaders)
      : ClosableGroup(rank, static_cast<int>(concatenate(hosts).size()), Transport::Hierarchical),
        hosts_(hosts),
        board_(std::move(board)),
        leaders_(std::move(leaders)),
        inRankOrder_(std::ranges::is_sorted(concatenate(hosts))),
        localSizes_(board_.size()),
        hostSizes_(hosts.size()),
        starts_(size()) {
    while (!std::ranges::binary_search(hosts_[host_], rank)) ++host_;
  }

  void close() override {
    board_.leave();
    if (leaders_) leaders_->close();
  }

 private:
  void runAllReduce(std::span<float> values, Reduction reduction) override {
    board_.begin(Signature::kindOf(reduction), values.size_bytes());
    collectives::reduce(board_, values, reduction);
    if (leaders_) leaders_->allReduce(values, reduction);
    collectives::broadcast(board_, std::as_writable_bytes(values));
  }

  void runBroadcast(std::span<std::byte> bytes) override {
    board_.begin(Signature::Kind::Broadcast, bytes.size());
    if (leaders_) leaders_->broadcast(bytes);
    collectives::broadcast(board_, bytes);
  }

  void runAllGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                    std::span<std::byte> all) override {
    board_.begin(Signature::Kind::AllGather, all.size());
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

  /// Joins the parts host after host.
  void gatherByHost(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                    std::span<std::byte> all) {
    const auto sizeOf = [&](int member) { return sizes[member]; };
    std::ranges::transform(hosts_[host_], localSizes_.begin(), sizeOf);
    std::ranges::transform(hosts_, hostSizes_.begin(), [&](const std::vector<int> &host) {
      return std::transform_reduce(host.begin(), host.end(), std::size_t{0}, std::plus<>(), sizeOf);
    });
    const std::span<std::byte> local =
        all.subspan(std::reduce(hostSizes_.begin(), hostSizes_.begin() + host_), hostSizes_[host_]);

    collectives::allGather(board_, mine, localSizes_, local);
    if (leaders_) leaders_->allGather(local, hostSizes_, all);
    collectives::broadcast(board_, all);
  }

  Hosts hosts_;
  int host_ = 0;
  Board board_;
  std::unique_ptr<ClosableGroup> leaders_;
  bool inRankOrder_;  // Whether host after host is also rank after rank.

  // Kept between all-gathers, so that a steady step allocates nothing.
  std::vector<std::size_t> localSizes_;
  std::vector<std::size_t> hostSizes_;
  std::vector<std::size_t> starts_;
  std::vector<std::byte> scratch_;
};

}  // namespace

std::unique_ptr<ClosableGroup> makeSharedGroup(Board board) {
  return std::make_unique<SharedGroup>(std::move(board));
}

std::unique_ptr<ClosableGroup> makeHierarchicalGroup(int rank, const Hosts &hosts, Board board,
                                                     std::unique_ptr<ClosableGroup> leaders) {
  return std::make_unique<HierarchicalGroup>(rank, hosts, std::move(board), std::move(leaders));
}

}  // namespace fleet::runtime
