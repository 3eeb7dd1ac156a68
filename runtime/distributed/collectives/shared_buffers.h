#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/distributed/cluster/collective_id.h"
#include "runtime/distributed/cluster/membership.h"
#include "runtime/distributed/collectives/segment.h"
#include "runtime/distributed/control/control_client.h"

namespace fleet::runtime {

/// One member's view of the buffers through which a group on one host exchanges data, for use by
/// one thread.
///
/// The group works in rounds: each member writes to its own buffer, all pass a barrier, and each
/// reads any buffers. Rounds alternate between two sets of buffers, so one barrier a round is
/// enough: nobody writes to a set again before all have finished reading it and reached the next
/// barrier.
///
/// The memory holds no lock, so a member that dies can only keep the others waiting, and they stop
/// when the control service fails the job.
class SharedBuffers {
 public:
  /// A buffer is large enough to make barriers rare, and small enough to stay in a core's cache.
  static constexpr std::size_t kBufferSize = std::size_t{256} << 10;

  [[nodiscard]] static std::size_t segmentSize(int members);

  /// All members pass the same segment, which is new and has segmentSize() bytes.
  SharedBuffers(std::shared_ptr<ControlClient> control, Membership membership,
                std::unique_ptr<Segment> segment);

  [[nodiscard]] int rank() const { return membership_.rank(); }
  [[nodiscard]] int size() const { return membership_.size(); }

  /// Starts a collective over this many bytes. Throws an Error if the job has failed.
  void begin(CollectiveId::Kind kind, std::size_t bytes);

  /// The buffer that this member fills before the next barrier. Buffers are aligned for any scalar.
  [[nodiscard]] std::byte *nextBuffer();

  /// Waits for all members. Throws an Error if the job fails first, and fails the job if a member
  /// has left or is in another collective.
  void barrier();

  /// What `member` wrote before the last barrier.
  [[nodiscard]] const std::byte *buffer(int member) const;

  /// Tells the other members that this member will reach no more barriers.
  void leave();

 private:
  using Clock = std::chrono::steady_clock;
  struct Header;
  struct Buffer;

  [[nodiscard]] Header &header() const;
  [[nodiscard]] Buffer &bufferAt(std::uint32_t round, int member) const;
  [[nodiscard]] bool allHaveArrived(std::uint32_t arrivals) const;
  [[nodiscard]] bool sharesProcessor() const;
  void awaitOthers();
  void sleepUntilAllHaveArrived();

  std::shared_ptr<ControlClient> control_;
  Membership membership_;
  std::unique_ptr<Segment> segment_;
  CollectiveId collective_;
  // The number of barriers that this member has reached. It may wrap around.
  std::uint32_t round_ = 0;
  Clock::time_point noYieldsUntil_;
};

}  // namespace fleet::runtime
