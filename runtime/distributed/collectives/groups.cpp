#include "runtime/distributed/collectives/groups.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <numeric>
#include <optional>
#include <thread>
#include <utility>
#include <variant>

#include "runtime/base/fail.h"
#include "runtime/distributed/cluster/blocks.h"
#include "runtime/distributed/collectives/collectives.h"
#include "runtime/distributed/collectives/peer_connections.h"

namespace fleet::runtime {
namespace {

class SoloGroup final : public ClosableGroup {
 public:
  explicit SoloGroup(Monitor &monitor) : ClosableGroup(0, 1, Transport::None), monitor_(monitor) {}

  void close() override {}

 private:
  void runAllReduce(std::span<float> /*values*/, Reduction /*reduction*/) override {
    monitor_.check();
  }
  void runBroadcast(std::span<std::byte> /*bytes*/) override { monitor_.check(); }
  void runAllGather(std::span<const std::byte> mine, std::span<const std::size_t> /*sizes*/,
                    std::span<std::byte> all) override {
    monitor_.check();
    if (mine.data() != all.data()) std::copy_n(mine.data(), mine.size(), all.data());
  }

  Monitor &monitor_;
};

// The tasks of a CollectiveRunner. They are plain values, so a step allocates nothing to start one.
struct Connect {
  Membership membership;
  std::string address;
};
struct AllReduce {
  std::span<float> values;
  Reduction reduction;
};
struct Broadcast {
  std::span<std::byte> bytes;
};
struct AllGather {
  std::span<const std::byte> mine;
  std::span<const std::size_t> sizes;
  std::span<std::byte> all;
};
using Task = std::variant<Connect, AllReduce, Broadcast, AllGather>;

/// Runs a group's TCP collectives on one thread. Nothing can interrupt that thread while it waits
/// for a stopped peer, so this object shares the ownership of all that it uses, and the thread can
/// be left behind.
class CollectiveRunner {
 public:
  explicit CollectiveRunner(std::shared_ptr<ControlClient> control)
      : control_(std::move(control)) {}

  /// The thread's body.
  void serve() {
    while (const std::optional<Task> task = nextTask()) {
      try {
        std::visit([this](const auto &what) { perform(what); }, *task);
        control_->monitor().update([&] { busy_ = false; });
      } catch (const PeerLost &lost) {
        control_->reportLost(lost.peer);
      } catch (const std::exception &error) {
        control_->abort(error.what());
      }
    }
    connections_.reset();
  }

  /// Has the thread perform `task`, and waits until the task is done or the job fails.
  void run(Task task) {
    Monitor &monitor = control_->monitor();
    monitor.check();
    monitor.locked([&] { busy_ = true; });
    {
      const std::scoped_lock lock(mutex_);
      task_ = std::move(task);
    }
    wake_.notify_one();
    try {
      monitor.await([&] { return !busy_; },
                    [&] { return control_->self().sibling(partner_).str() + " over TCP"; });
    } catch (const Error &) {
      lease_.revoke();
      throw;
    }
  }

  /// Tells the thread to end. Returns whether the thread is sure to do so at once.
  [[nodiscard]] bool stop() {
    {
      const std::scoped_lock lock(mutex_);
      stopped_ = true;
    }
    wake_.notify_one();
    return control_->monitor().locked([&] { return !busy_; });
  }

 private:
  std::optional<Task> nextTask() {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return task_ || stopped_; });
    if (stopped_) return std::nullopt;
    return std::exchange(task_, std::nullopt);
  }

  void perform(const Connect &task) {
    connections_ = std::make_unique<PeerConnections>(*control_, task.membership, task.address,
                                                     lease_, partner_);
  }
  void perform(const AllReduce &task) {
    collectives::allReduce(*connections_, task.values, task.reduction);
  }
  void perform(const Broadcast &task) { collectives::broadcast(*connections_, task.bytes); }
  void perform(const AllGather &task) {
    collectives::allGather(*connections_, task.mine, task.sizes, task.all);
  }

  std::shared_ptr<ControlClient> control_;
  Lease lease_;
  std::atomic<int> partner_ = 0;
  std::unique_ptr<PeerConnections> connections_;
  bool busy_ = false;  // Guarded by the monitor.

  std::mutex mutex_;
  std::condition_variable wake_;
  std::optional<Task> task_;
  bool stopped_ = false;
};

class TcpGroup final : public ClosableGroup {
 public:
  TcpGroup(std::shared_ptr<ControlClient> control, const Membership &membership)
      : ClosableGroup(membership.rank(), membership.size(), Transport::Tcp),
        runner_(std::make_shared<CollectiveRunner>(std::move(control))),
        thread_([runner = runner_] { runner->serve(); }) {}

  ~TcpGroup() override { close(); }

  TcpGroup(const TcpGroup &) = delete;
  TcpGroup &operator=(const TcpGroup &) = delete;

  void connect(const Membership &membership, const std::string &address) {
    runner_->run(Connect{.membership = membership, .address = address});
  }

  void close() override {
    if (!thread_.joinable()) return;
    if (runner_->stop()) {
      thread_.join();
    } else {
      thread_.detach();
    }
  }

 private:
  void runAllReduce(std::span<float> values, Reduction reduction) override {
    runner_->run(AllReduce{.values = values, .reduction = reduction});
  }

  void runBroadcast(std::span<std::byte> bytes) override { runner_->run(Broadcast{bytes}); }

  void runAllGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                    std::span<std::byte> all) override {
    runner_->run(AllGather{.mine = mine, .sizes = sizes, .all = all});
  }

  std::shared_ptr<CollectiveRunner> runner_;
  std::thread thread_;
};

}  // namespace

void Group::reduceScatter(std::span<const float> terms, std::span<float> own) {
  constexpr std::size_t kBlockFloats = std::size_t{1} << 20;
  thread_local std::vector<float> block;
  block.resize(std::max(block.size(), std::min(terms.size(), kBlockFloats)));
  const std::size_t begin = rank() * own.size();
  for (std::size_t first = 0; first < terms.size(); first += kBlockFloats) {
    const std::span<const float> part = window(terms, first, kBlockFloats);
    std::ranges::copy(part, block.begin());
    allReduce({block.data(), part.size()}, Reduction::Sum);
    const std::size_t from = std::max(first, begin);
    const std::size_t to = std::min(first + part.size(), begin + own.size());
    if (from < to) std::copy_n(&block[from - first], to - from, &own[from - begin]);
  }
}

void ClosableGroup::allReduce(std::span<float> values, Reduction reduction) {
  bytesSent_ += std::ssize(std::as_bytes(values));
  runAllReduce(values, reduction);
}

void ClosableGroup::broadcast(std::span<std::byte> bytes) {
  if (rank_ == 0) bytesSent_ += std::ssize(bytes);
  runBroadcast(bytes);
}

void ClosableGroup::allGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                              std::span<std::byte> all) {
  if (std::cmp_not_equal(sizes.size(), size_) || sizes[rank_] != mine.size() ||
      std::reduce(sizes.begin(), sizes.end()) != all.size()) {
    fail("all-gather sizes [{}] do not fit rank {} of {}, which gives {} bytes and takes {}",
         fmt::join(sizes, ", "), rank_, size_, mine.size(), all.size());
  }
  bytesSent_ += std::ssize(mine);
  runAllGather(mine, sizes, all);
}

std::unique_ptr<ClosableGroup> makeSoloGroup(Monitor &monitor) {
  return std::make_unique<SoloGroup>(monitor);
}

std::unique_ptr<ClosableGroup> makeTcpGroup(std::shared_ptr<ControlClient> control,
                                            const Membership &membership,
                                            const std::string &address) {
  auto group = std::make_unique<TcpGroup>(std::move(control), membership);
  group->connect(membership, address);
  return group;
}

}  // namespace fleet::runtime
