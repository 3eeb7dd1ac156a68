#include "runtime/distributed/cluster/message_order.h"

#include <cstring>
#include <filesystem>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet::runtime {
namespace {

constexpr std::string_view kOrderFormat = "fleet-order-1";
constexpr int kNobody = -1;

}  // namespace

MessageOrder::MessageOrder(const ClusterOptions &options, ProcessId self)
    : replays_(!options.replayOrder.empty()),
      path_(fmt::format("{}/{}{}.order", replays_ ? options.replayOrder : options.recordOrder,
                        self.server ? "server" : "trainer", self.index)) {
  if (!replays_) requireWritableDirectory(options.recordOrder);
  file_.open(path_, replays_ ? std::ios::in : std::ios::out);
  if (!file_) fail("cannot open {}: {}", path_, std::strerror(errno));
  if (!replays_) {
    file_ << kOrderFormat << ' ' << options.fingerprint << '\n';
    return;
  }
  std::string format;
  std::string fingerprint;
  file_ >> format >> fingerprint;
  if (format != kOrderFormat) fail("{} is not a record of this version", path_);
  if (fingerprint != options.fingerprint) fail("{} is the record of another program or job", path_);
}

std::optional<int> MessageOrder::take(const Take &takeAny, const std::function<void(int)> &takeFrom,
                                      bool waits) {
  if (!replays_) {
    const std::optional<int> peer = takeAny();
    file_ << peer.value_or(kNobody) << '\n';
    return peer;
  }
  int peer = kNobody;
  if (!(file_ >> peer) || peer < kNobody || (peer == kNobody && waits && takeAny()))
    fail("{} ends or is damaged before the job does; replay with the recorded job's flags", path_);
  if (peer == kNobody) return std::nullopt;
  takeFrom(peer);
  return peer;
}

void MessageOrder::finish() {
  if (int more = 0; replays_ && file_ >> more)
    fail("{} goes on after the job's end; replay with the recorded job's flags", path_);
  if (!replays_ && !file_.flush()) fail("cannot write {}: {}", path_, std::strerror(errno));
}

}  // namespace fleet::runtime
