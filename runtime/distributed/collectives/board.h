#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/distributed/cluster/signature.h"
#include "runtime/distributed/cluster/team.h"
#include "runtime/distributed/collectives/segment.h"
#include "runtime/distributed/control/control_client.h"

namespace fleet::runtime {

/// One member's view of the memory that a team on one host shares, for use by one thread.
///
/// The team works in rounds: each member writes to its own slot, all meet, and each reads any
/// slots. Rounds alternate between two sets of slots, so one meeting a round is enough: nobody
/// writes to a set again before all have come to the meeting after the one at which they read it.
///
/// The memory holds no lock, so a member that dies can only keep the others waiting, and they stop
/// when the control service fails the job.
class Board {
 public:
  /// Large enough to make meetings rare, and small enough to stay in a core's cache.
  static constexpr std::size_t kSlotSize = std::size_t{256} << 10;

  [[nodiscard]] static std::size_t segmentSize(int members);

  /// All of `team` pass the same segment, fresh and of segmentSize() bytes.
  Board(std::shared_ptr<ControlClient> control, Team team, std::unique_ptr<Segment> segment);

  [[nodiscard]] int rank() const { return team_.rank(); }
  [[nodiscard]] int size() const { return team_.size(); }

  /// Starts a collective over this many bytes. Throws an Error if the job has failed.
  void begin(Signature::Kind kind, std::size_t bytes);

  /// This member's slot for the next meeting. Slots are aligned for any scalar.
  [[nodiscard]] std::byte *draft();

  /// Waits for all members. Throws an Error if the job fails first, and fails it if a member has
  /// left or is in another collective.
  void meet();

  /// What `member` wrote for the last meeting.
  [[nodiscard]] const std::byte *slot(int member) const;

  /// Tells the members that this one comes to no more meetings.
  void leave();

 private:
  using Clock = std::chrono::steady_clock;
  struct Header;
  struct Slot;

  [[nodiscard]] Header &header() const;
  [[nodiscard]] Slot &slotAt(std::uint32_t round, int member) const;
  [[nodiscard]] bool allHaveCome(std::uint32_t arrivals) const;
  [[nodiscard]] bool sharesProcessor() const;
  void awaitOthers();
  void sleepUntilAllHaveCome();

  std::shared_ptr<ControlClient> control_;
  Team team_;
  std::unique_ptr<Segment> segment_;
  Signature signature_;
  std::uint32_t round_ = 0;  // The meetings that this member has come to. It may wrap around.
  Clock::time_point noYieldsUntil_;
};

}  // namespace fleet::runtime
