#include "runtime/distributed/collectives/transport.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <optional>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/distributed/collectives/shared_groups.h"
#include "runtime/distributed/connections/wire.pb.h"
#include "runtime/distributed/roles/say.h"

namespace fleet::runtime {
namespace {

/// Returns a name that tells apart machines, and containers that cannot reach each other's
/// mailboxes. Any part may be missing: members that are wrongly taken for neighbours find out when
/// they try to share.
std::string identifyHost() {
  utsname system{};
  uname(&system);
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat network{};
  stat("/proc/self/ns/net", &network);
  return fmt::format("{} {} {}", system.nodename, boot, network.st_ino);
}

/// One member's part in choosing the transport. It waits only for the control service, so it ends
/// if a peer dies, and all members decide from the same published facts, so they agree.
class Negotiation {
 public:
  /// Publishes this member's offer, and reads the offers of all members.
  Negotiation(ControlClient &control, const Membership &membership, const ClusterOptions &options)
      : control_(control), membership_(membership), offers_(membership.size()) {
    wire::Offer own;
    own.set_host(options.host.empty() ? identifyHost() : options.host);
    own.set_shared_memory(options.sharedMemory);
    own.set_hierarchical(options.hierarchical);
    if (options.sharedMemory) attempt([&] { own.set_mailbox(mailbox_.emplace().address()); });
    publish("offer", own.SerializeAsString());

    std::map<std::string, std::size_t> places;
    for (int rank = 0; rank < membership.size(); ++rank) {
      if (!offers_[rank].ParseFromString(read("offer", rank))) {
        fail("{} made a malformed offer", membership_[rank].str());
      }
      const auto [place, isNew] = places.emplace(offers_[rank].host(), hosts_.size());
      if (isNew) hosts_.emplace_back();
      hosts_[place->second].push_back(rank);
      if (rank == membership_.rank()) host_ = place->second;
    }
  }

  [[nodiscard]] const Hosts &hosts() const { return hosts_; }
  [[nodiscard]] Membership neighbours() const { return membership_.subset(hosts_[host_]); }

  /// This host's segment, or null at every member if the group is to use TCP alone.
  [[nodiscard]] std::unique_ptr<Segment> shareSegment() {
    if (!wantsSegments()) return nullptr;
    std::unique_ptr<Segment> segment = passSegment();
    publish("obstacle", obstacle_);
    for (int rank = 0; rank < std::ssize(offers_); ++rank) {
      const std::string obstacle = read("obstacle", rank);
      if (obstacle.empty()) continue;
      if (membership_.rank() == 0) {
        say("using TCP instead of shared memory: {}: {}", membership_[rank].str(), obstacle);
      }
      return nullptr;
    }
    return segment;
  }

 private:
  [[nodiscard]] bool wantsSegments() const {
    if (!std::ranges::all_of(offers_, &wire::Offer::shared_memory)) return false;
    if (hosts_.size() == offers_.size()) return false;
    return hosts_.size() == 1 || std::ranges::all_of(offers_, &wire::Offer::hierarchical);
  }

  /// The first member on a host makes the segment, and the others receive it.
  std::unique_ptr<Segment> passSegment() {
    const Membership membership = neighbours();
    const std::size_t size = SharedBuffers::segmentSize(membership.size());
    std::unique_ptr<Segment> segment;
    if (membership.rank() == 0) {
      attempt([&] {
        segment = Segment::create(size);
        for (int rank = 1; rank < membership.size(); ++rank) {
          segment->sendTo(offers_[hosts_[host_][rank]].mailbox());
        }
      });
      publish("sent", "");
    } else {
      read("sent", hosts_[host_][0]);
      attempt([&] { segment = mailbox_->collect(size); });
    }
    return segment;
  }

  /// Takes a step towards sharing memory, unless an earlier one has failed.
  template <typename Step>
  void attempt(Step step) {
    try {
      if (obstacle_.empty()) step();
    } catch (const Error &error) {
      obstacle_ = error.what();
    }
  }

  [[nodiscard]] std::string key(std::string_view topic, int rank) const {
    return fmt::format("transport/{}/{}/{}", membership_.ring(), membership_[rank].str(), topic);
  }
  void publish(std::string_view topic, const std::string &value) {
    control_.put(key(topic, membership_.rank()), value);
  }
  std::string read(std::string_view topic, int rank) { return control_.get(key(topic, rank)); }

  ControlClient &control_;
  Membership membership_;
  std::vector<wire::Offer> offers_;
  Hosts hosts_;
  std::size_t host_ = 0;
  std::optional<Mailbox> mailbox_;
  std::string obstacle_;  // Why this member cannot share memory.
};

}  // namespace

std::unique_ptr<ClosableGroup> connectGroup(const std::shared_ptr<ControlClient> &control,
                                            const Membership &membership,
                                            const ClusterOptions &options,
                                            const std::string &address) {
  Negotiation negotiation(*control, membership, options);
  std::unique_ptr<Segment> segment = negotiation.shareSegment();
  if (!segment) return makeTcpGroup(control, membership, address);

  const Hosts &hosts = negotiation.hosts();
  SharedBuffers shared(control, negotiation.neighbours(), std::move(segment));
  if (hosts.size() == 1) return makeSharedGroup(std::move(shared));

  std::unique_ptr<ClosableGroup> leaders;
  if (shared.rank() == 0) {
    std::vector<int> firsts;
    for (const std::vector<int> &host : hosts) firsts.push_back(host.front());
    leaders = makeTcpGroup(control, membership.subset(firsts), address);
  }
  return makeHierarchicalGroup(membership.rank(), hosts, std::move(shared), std::move(leaders));
}

}  // namespace fleet::runtime
