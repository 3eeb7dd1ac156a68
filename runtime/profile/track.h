#pragma once

#include <deque>
#include <map>

#include "runtime/core/binding.h"
#include "runtime/profile/profile.pb.h"

namespace fleet::profile {

/// The time in nanoseconds, on a clock that is never set.
[[nodiscard]] std::int64_t now();

/// Records the calls of one device. Only one thread uses it at a time.
class Track {
 public:
  /// A row, and what each call adds to it beside its time.
  struct Item {
    std::uint32_t row = 0;
    double flops = 0, bytes = 0;
  };

  /// Times its own life. Without a track, it does nothing.
  class Span {
   public:
    Span(Track *track, const Item &item);
    /// Times a part of the runtime that is not a step of the plan.
    Span(Track *track, std::string_view name, Kind kind)
        : Span(track, track != nullptr ? Item{track->rowOf(name, {}, {}, kind)} : Item()) {}
    ~Span();
    Span(const Span &) = delete;
    Span &operator=(const Span &) = delete;

   private:
    Track *track_;
    Item item_;
    std::int64_t begin_ = 0, outerNanos_ = 0;
  };

  /// With tables on servers, a lookup counts as waiting for peers.
  void setRemoteTables(bool areRemote) { hasRemoteTables_ = areRemote; }

  [[nodiscard]] Item itemOf(const plan::Step &step, const plan::Function &function,
                            const runtime::Sizes &sizes);

  void countStep() { ++steps_; }
  /// Forgets the steps so far.
  void restart();
  /// Ignores all calls that end later.
  void stop() { isStopped_ = true; }
  [[nodiscard]] Timeline timeline(std::size_t mostCalls) const;

 private:
  struct Call {
    std::uint32_t row;
    std::int64_t begin, nanos;
  };

  std::uint32_t rowOf(std::string_view name, std::string_view shape, std::string_view source,
                      Kind kind, std::string_view algorithm = {});

  bool hasRemoteTables_ = false;
  bool isStopped_ = false;
  std::int64_t steps_ = 0;
  /// The time of the spans that have ended inside the innermost open span.
  std::int64_t innerNanos_ = 0;
  std::vector<Row> rows_;
  std::map<std::array<std::string, 4>, std::uint32_t> numbers_;
  std::deque<Call> calls_;
};

}  // namespace fleet::profile
