// The steps that work along one dimension: running sums, segments and sorts.

#include <algorithm>
#include <limits>
#include <numeric>

#include "runtime/cpu/share_items.h"
#include "runtime/cpu/steps.h"
#include "runtime/x86/clones.h"

namespace fleet::runtime {
namespace {

using std::int64_t;

/// The type in which elements of type `T` are combined.
template <typename T>
using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;

//===-- Running sums ------------------------------------------------------------------------===//

/// A thread takes up to this many lines at a time, so that their chains of operations overlap.
constexpr int64_t kLinesTogether = 256;
constexpr int64_t kRowsTogether = 4;

/// Runs along `lines` lines that begin `apart` elements from each other.
template <Cumulation kKind, typename T>
[[gnu::always_inline]] inline void cumulateLines(const T *from, T *to, int64_t count, int64_t step,
                                                 int64_t lines, int64_t apart) {
  std::array<Total<T>, kLinesTogether> totals;  // NOLINT(*-member-init): the first loop sets them.
  for (int64_t line = 0; line < lines; ++line) totals[line] = to[line * apart] = from[line * apart];
  for (int64_t at = step; at != count * step; at += step) {
    for (int64_t line = 0; line < lines; ++line) {
      totals[line] = cumulated<Total<T>>(kKind, totals[line], from[at + line * apart]);
      to[at + line * apart] = static_cast<T>(totals[line]);
    }
  }
}

template <Cumulation kKind, typename T>
Action bindCumulateOf(const BoundStep &bound) {
  const auto [outer, count, inner] = bound.inputs[0].around(bound.step.cumulate().dim());
  const int64_t step = bound.step.cumulate().reverse() ? -inner : inner;
  const int64_t start = step < 0 ? (count - 1) * inner : 0;
  const T *from = bound.inputs[0].as<T>().data() + start;
  T *to = bound.outputs[0].as<T>().data() + start;
  if (inner == 1) {
    return shareItems(bound, count == 0 ? 0 : outer, 0,
                      [=, count = count](int64_t row, int64_t end, std::byte *) {
                        for (; row + kRowsTogether <= end; row += kRowsTogether)
                          cumulateLines<kKind>(from + row * count, to + row * count, count, step,
                                               kRowsTogether, count);
                        for (; row < end; ++row)
                          cumulateLines<kKind>(from + row * count, to + row * count, count, step, 1,
                                               1);
                      });
  }
  const int64_t blocks = divideUp(inner, kLinesTogether);
  return shareItems(bound, count == 0 ? 0 : outer * blocks, 0,
                    [=, count = count, inner = inner](int64_t item, int64_t end, std::byte *) {
                      for (; item < end; ++item) {
                        const int64_t first = item % blocks * kLinesTogether;
                        const int64_t offset = item / blocks * count * inner + first;
                        cumulateLines<kKind>(from + offset, to + offset, count, step,
                                             std::min(kLinesTogether, inner - first), 1);
                      }
                    });
}

template <typename T>
Action bindCumulate(const BoundStep &bound) {
  using enum Cumulation;
  constexpr std::array kBinders = {bindCumulateOf<Sum, T>, bindCumulateOf<Product, T>,
                                   bindCumulateOf<Max, T>, bindCumulateOf<LogSumExp, T>};
  return kBinders.at(bound.step.cumulate().kind())(bound);
}

//===-- Segments ----------------------------------------------------------------------------===//

/// Each thread has a range of the result's rows, and takes their values in order.
template <Cumulation kKind, typename T, typename Sum>
Action bindSegmentIn(const BoundStep &bound) {
  const std::size_t dim = bound.inputs[1].shape.size() - 1;
  const int64_t terms = bound.inputs[1].shape[dim];
  const auto [outer, places, width] = bound.outputs[0].around(dim);
  const T *values = bound.inputs[0].as<T>().data();
  const int64_t *positions = bound.inputs[1].as<int64_t>().data();
  T *result = bound.outputs[0].as<T>().data();
  constexpr bool kIsInPlace = std::is_same_v<T, Sum>;
  constexpr T kLeast = std::is_same_v<T, float> ? -std::numeric_limits<T>::infinity()
                                                : std::numeric_limits<T>::min();
  const auto work = [=, places = places, width = width](int64_t row, int64_t end,
                                                        std::byte *scratch) {
    for (int64_t count = 0; row < end; row += count) {
      const int64_t first = row % places;
      const int64_t firstTerm = row / places * terms;
      count = std::min(places - first, end - row);
      Sum *sums = kIsInPlace ? reinterpret_cast<Sum *>(result + row * width)
                             : reinterpret_cast<Sum *>(scratch);
      std::fill_n(sums, count * width, kKind == Cumulation::Sum ? 0 : kLeast);
      const auto addTerms = [&](auto columns) {
        for (int64_t term = firstTerm; term < firstTerm + terms; ++term) {
          const auto place = static_cast<std::uint64_t>(positions[term]) - first;
          if (place >= static_cast<std::uint64_t>(count)) continue;
          Sum *own = sums + place * columns;
          for (int64_t column = 0; column < columns; ++column)
            own[column] = cumulated<Sum>(kKind, own[column], values[term * columns + column]);
        }
      };
      width == 1 ? addTerms(std::integral_constant<int64_t, 1>()) : addTerms(width);
      if (!kIsInPlace) std::copy_n(sums, count * width, result + row * width);
    }
  };
  return shareItems(bound, outer * places, kIsInPlace ? 0 : places * width * sizeof(Sum), work);
}

template <typename T>
Action bindSegment(const BoundStep &bound) {
  // A sum of more terms than this could round too much in f32.
  constexpr int64_t kMostFloatTerms = 1024;
  if (bound.step.segment().reduction() == plan::MAX)
    return bindSegmentIn<Cumulation::Max, T, T>(bound);
  return bound.inputs[1].shape.back() > kMostFloatTerms
             ? bindSegmentIn<Cumulation::Sum, T, Total<T>>(bound)
             : bindSegmentIn<Cumulation::Sum, T, T>(bound);
}

//===-- Sorts -------------------------------------------------------------------------------===//

/// Whether one of a block's keys is below `limit`.
constexpr int64_t kKeysPerBlock = 32;
FLEET_VECTORIZED bool hasKeyBelow(const float *block, std::uint32_t flip, std::uint32_t limit) {
  std::uint32_t least = limit;
  for (int64_t index = 0; index < kKeysPerBlock; ++index)
    least = std::min(least, sortKey(block[index]) ^ flip);
  return least < limit;
}
bool hasKeyBelow(const int64_t *block, std::uint64_t flip, std::uint64_t limit) {
  return std::any_of(block, block + kKeysPerBlock,
                     [&](int64_t element) { return (sortKey(element) ^ flip) < limit; });
}

/// Finds the first positions of the order of one row at a time.
template <typename T>
class RowSorter {
 public:
  using Key = decltype(sortKey(T{}));
  struct Entry {
    Key key;
    Key position;
  };

  static std::size_t scratchBytes(int64_t count) { return 2 * count * sizeof(Entry); }

  RowSorter(int64_t count, int64_t wanted, bool descending, std::byte *scratch)
      : count_(count),
        wanted_(wanted),
        flip_(descending ? ~Key{0} : 0),
        entries_(reinterpret_cast<Entry *>(scratch)) {}

  void sort(const T *row, int64_t *positions) const {
    const std::span<Entry> sorted = inOrder({entries_, static_cast<std::size_t>(select(row))});
    for (int64_t rank = 0; rank < wanted_; ++rank)
      positions[rank] = static_cast<int64_t>(sorted[rank].position);
  }

 private:
  static bool precedes(const Entry &one, const Entry &other) {
    return one.key != other.key ? one.key < other.key : one.position < other.position;
  }

  /// Lists entries among which the wanted ones are, and returns their number. Whenever the list is
  /// full, it is cut back to the best, and their last key then turns most blocks away.
  int64_t select(const T *row) const {
    const int64_t capacity = 2 * wanted_ + kKeysPerBlock;
    const auto entryAt = [&](int64_t at) {
      return Entry{sortKey(row[at]) ^ flip_, static_cast<Key>(at)};
    };
    const int64_t first = count_ > 2 * capacity ? capacity : count_;
    for (int64_t at = 0; at < first; ++at) entries_[at] = entryAt(at);
    if (first == count_) return count_;
    int64_t listed = first;
    Key limit = 0;
    const auto cutBack = [&] {
      std::nth_element(entries_, entries_ + wanted_ - 1, entries_ + listed, precedes);
      limit = entries_[wanted_ - 1].key;
      listed = wanted_;
    };
    for (int64_t at = first; at < count_; at += kKeysPerBlock) {
      if (listed >= capacity) cutBack();
      const int64_t end = std::min(at + kKeysPerBlock, count_);
      if (end - at == kKeysPerBlock && !hasKeyBelow(row + at, flip_, limit)) continue;
      for (int64_t own = at; own < end; ++own) {
        entries_[listed] = entryAt(own);
        listed += entries_[listed].key < limit ? 1 : 0;
      }
    }
    cutBack();
    return listed;
  }

  /// A whole row is in the order of its positions, which a radix sort keeps among equal keys.
  [[nodiscard]] std::span<Entry> inOrder(std::span<Entry> entries) const {
    constexpr int64_t kLeastForRadix = 96;
    if (std::ssize(entries) < std::max(count_, kLeastForRadix)) {
      std::ranges::sort(entries, precedes);
      return entries;
    }
    std::span<Entry> spare(entries_ + count_, entries.size());
    for (std::size_t shift = 0; shift < 8 * sizeof(Key); shift += 8) {
      const auto digitOf = [&](const Entry &entry) { return entry.key >> shift & 0xFF; };
      std::array<std::size_t, 256> starts{};
      for (const Entry &entry : entries) ++starts[digitOf(entry)];
      if (starts[digitOf(entries[0])] == entries.size()) continue;
      std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), std::size_t{0});
      for (const Entry &entry : entries) spare[starts[digitOf(entry)]++] = entry;
      std::swap(entries, spare);
    }
    return entries;
  }

  int64_t count_, wanted_;
  Key flip_;
  Entry *entries_;
};

template <typename T>
Action bindSort(const BoundStep &bound) {
  const int64_t count = bound.inputs[0].shape.back();
  const int64_t wanted = bound.outputs[0].shape.back();
  if (std::cmp_greater(count, std::numeric_limits<std::uint32_t>::max()))
    fail("cannot sort {} elements at {}; the limit is 2^32", count, bound.step.source());
  const T *rows = bound.inputs[0].as<T>().data();
  const std::span<int64_t> positions = bound.outputs[0].as<int64_t>();
  const bool descending = bound.step.sort().descending();
  return shareItems(bound, wanted == 0 ? 0 : std::ssize(positions) / wanted,
                    RowSorter<T>::scratchBytes(count),
                    [=](int64_t row, int64_t end, std::byte *scratch) {
                      const RowSorter<T> sorter(count, wanted, descending, scratch);
                      for (; row < end; ++row)
                        sorter.sort(rows + row * count, &positions[row * wanted]);
                    });
}

template <typename T>
Action bindAlongAxisOf(const BoundStep &bound) {
  if (bound.step.has_sort()) return bindSort<T>(bound);
  return bound.step.has_segment() ? bindSegment<T>(bound) : bindCumulate<T>(bound);
}

}  // namespace

Action bindAlongAxis(const BoundStep &bound) {
  return bound.step.inputs(0).dtype() == plan::FLOAT32 ? bindAlongAxisOf<float>(bound)
                                                       : bindAlongAxisOf<int64_t>(bound);
}

}  // namespace fleet::runtime
