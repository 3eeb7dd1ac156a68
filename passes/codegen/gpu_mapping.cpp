#include "passes/codegen/gpu_mapping.h"

#include "passes/lowering/op_kinds.h"
#include "runtime/kernels/convention.h"
#include "runtime/kernels/runs.h"

namespace fleet::passes {
namespace {

using Values = GpuBuilder::Values;

constexpr int64_t kThreads = runtime::cuda::kThreadsPerBlock;
constexpr int64_t kWarp = GpuBuilder::kWarp;
/// Kernels serve every batch size, but are shaped for this one.
constexpr int64_t kTypicalBatch = 128;
/// A large step has this many samples, or this many sequences that are as long.
constexpr int64_t kLargeBatch = 8192, kLargeSide = 1024;
/// Loops go a little past their ends, and compare with a sign.
constexpr int64_t kMostIn32Bits = int64_t{1} << 30;
/// A thread issues the loads of up to this many vectors before it uses the first.
constexpr int64_t kMostUnrolled = 4;
constexpr size_t kLongestUnrolledBody = 160;
/// Fewer blocks than this leave a large GPU idle.
constexpr int64_t kEnoughBlocks = 256;
/// For the sums of a block. Any GPU gives it 48 KiB without being asked.
constexpr int64_t kMostSharedBytes = 32 << 10;

int64_t typical(const Extent &extent) {
  double total = 0;
  for (const auto &[dims, factor] : extent.terms())
    total += factor * std::pow(kTypicalBatch, dims.size());
  return static_cast<int64_t>(std::clamp(total, 1.0, 0x1p40));
}

/// The least power of two that covers `count`, but at most `most`.
int64_t threadsFor(int64_t count, int64_t most) {
  return std::min<int64_t>(llvm::PowerOf2Ceil(count), most);
}

Extent over(const Extent &extent, const Extent &divisor) {
  return extent.divide(divisor).value_or(0);
}

bool startsAligned(Value tensor) {
  if (const auto argument = dyn_cast<mlir::BlockArgument>(tensor)) {
    auto scan = dyn_cast<ScanOp>(argument.getOwner()->getParentOp());
    return !scan || startsAligned(scan->getOperand(argument.getArgNumber()));
  }
  Operation *op = tensor.getDefiningOp();
  if (!isView(op)) return true;
  // One position of a scan's sequence is aligned only as far as its own size is.
  const bool cutsPosition = isa<SliceOp>(op) && op->getParentOfType<ScanOp>();
  return !cutsPosition && viewOffset(op) % GpuBuilder::kAlignedBytes == 0 &&
         startsAligned(op->getOperand(0));
}

/// How a block's threads divide into those of different items, and those that share an item.
struct Tile {
  int64_t items = kThreads;
  int64_t terms = 1;
  bool termsAreAdjacent = false;  ///< Neighbouring threads take neighbouring terms, not items.

  static Tile ofRows(int64_t terms) {
    const int64_t threads = threadsFor(terms, kThreads);
    return {kThreads / threads, threads, true};
  }
  static Tile ofColumns(int64_t items, int64_t terms) {
    const int64_t threads = threadsFor(terms, kThreads / threadsFor(items, kWarp));
    return {kThreads / threads, threads, false};
  }
};

/// Emits one stage. Items and terms count vectors of the last loop. A thread that is past the end
/// computes the last one again and stores nothing, so that all reach every barrier.
class StageEmitter {
 public:
  /// No vector crosses a multiple of `period` iterations.
  StageEmitter(GpuBuilder &b, const GpuStage &stage, BoundKernel &kernel, const Extent &period)
      : b_(b), stage_(stage), kernel_(kernel), width_(widestVector()) {
    while (width_ > 1 &&
           (stage.loops.empty() || !stage.loops.back().divide(width_) || !period.divide(width_))) {
      width_ /= 2;
    }
    for (auto &[memref, buffer] : kernel.buffers) {
      const auto argument = dyn_cast<mlir::BlockArgument>(memref);
      const Extents &shape = stage.shapes.at(memref);
      buffer.aligned = argument && !shape.empty() && shape.back().divide(width_) &&
                       startsAligned(stage.tensorOf(argument));
    }
    for (const Value bound : kernel.bounds) bounds_.push_back(b.toWord(bound));
    if (width_ > 1) bounds_.back() = b.quotient(bounds_.back(), b.word(width_));
  }

  Extent items() const { return over(stage_.items(), stage_.reducesLast() ? 1 : width_); }
  Extent terms() const { return over(stage_.terms(), stage_.reducesLast() ? width_ : 1); }
  Value itemCount() { return count(false); }

  /// The stage as a whole kernel.
  GpuGrid emitAlone() {
    grid_.items = items();
    grid_.terms = terms();
    if (stage_.reduces()) {
      emitSums();
    } else {
      const int64_t unrolled = unrolling(typical(items()) / (kThreads * kEnoughBlocks));
      grid_.itemsPerBlock = kThreads * unrolled;
      const Value first = b_.join(b_.blockX(), grid_.itemsPerBlock, b_.thread());
      const Value end = itemCount();
      b_.when(b_.less(first, end), [&] {
        step({first, kThreads, unrolled, end}, yes(), {},
             [&](Value item) { return indices(item, b_.word(0)); });
      });
    }
    return grid_;
  }

  /// The stage's part of one of `rows` rows for each item of the tile. Returns the shared bytes.
  int64_t emitRows(const Tile &tile, Value rowCount, const Extent &rows) {
    place(tile, rowCount);
    if (stage_.reduces()) {
      total(sumTerms(term_, b_.word(1)), [&](ValueRange sums) { storeSums(sums); });
      return grid_.sharedBytes;
    }
    const int64_t perRow = over(items(), rows).constant();
    walk(term_, b_.word(1), b_.word(perRow), unrolling(perRow / tile.terms), {},
         [&](Value index) { return indices(b_.join(item_, perRow, index), b_.word(0)); });
    return 0;
  }

 private:
  using Indexer = llvm::function_ref<Values(Value)>;
  using Finish = llvm::function_ref<void(ValueRange)>;

  /// Those of `first`, `first` + `stride` and so on that are below `end`. The first is.
  struct Run {
    Value first;
    int64_t stride, length;
    Value end;
  };

  /// As many elements as fill an access, in the widest tensor that has one for each iteration.
  int64_t widestVector() const {
    bool allHalves = true;
    bool anyHalves = false;
    for (const auto &[memref, shape] : stage_.shapes) {
      const Type element = mlir::getElementTypeOrSelf(memref);
      anyHalves |= element.getIntOrFloatBitWidth() == 16;
      allHalves &= element.getIntOrFloatBitWidth() <= 16 || product(shape) != product(stage_.loops);
    }
    return GpuBuilder::kAlignedBytes / (anyHalves && allHalves ? 2 : 4);
  }

  int64_t unrolling(int64_t worth) const {
    if (stage_.scatters() ||
        stage_.generic.getBody()->getOperations().size() > kLongestUnrolledBody)
      return 1;
    return std::bit_floor<uint64_t>(std::clamp<int64_t>(worth, 1, kMostUnrolled));
  }

  Value yes() { return b_.number(1, b_.getI1Type()); }
  int64_t sumWidth() const { return stage_.reducesLast() ? 1 : width_; }

  Value count(bool reduced) {
    Value total = b_.word(1);
    for (const auto [bound, kind] : llvm::zip_equal(bounds_, stage_.isReduced)) {
      if (kind == reduced) total = b_.mul(total, bound);
    }
    return total;
  }

  /// The index of each loop at a term of an item.
  Values indices(Value item, Value term) {
    Values result(bounds_.size());
    for (size_t loop = result.size(); loop-- > 0;) {
      const bool reduced = stage_.isReduced[loop];
      Value &rest = reduced ? term : item;
      const bool isOutermost =
          !llvm::is_contained(ArrayRef(stage_.isReduced).take_front(loop), reduced);
      result[loop] = b_.toIndex(isOutermost ? rest : b_.remainder(rest, bounds_[loop]));
      if (!isOutermost) rest = b_.quotient(rest, bounds_[loop]);
    }
    if (width_ > 1) result.back() = b_.mul(result.back(), width_);
    return result;
  }

  /// Computes the iterations of a run, and only then stores their results if `stores` holds.
  Values step(const Run &run, Value stores, Values sums, Indexer indexer) {
    SmallVector<std::pair<VectorBody, Value>, 0> bodies;
    for (int64_t copy = 0; copy < run.length; ++copy) {
      const Value index = b_.add(run.first, b_.word(copy * run.stride));
      const Value inside = copy == 0 ? yes() : b_.less(index, run.end);
      VectorBody body(b_, kernel_, indexer(copy == 0 ? index : b_.atMostLast(index, run.end)),
                      width_);
      const Values next = body.compute(sums);
      for (auto [sum, more] : llvm::zip_equal(sums, next)) sum = b_.select(inside, more, sum);
      bodies.emplace_back(std::move(body), b_.both(inside, stores));
    }
    for (auto &[body, condition] : bodies) b_.when(condition, [&] { body.storeElements(); });
    return sums;
  }

  /// This thread's share of a range that it has in common with the item's threads in `blocks`.
  Values walk(Value first, Value blocks, Value end, int64_t unrolled, ValueRange sums,
              Indexer indexer) {
    const Value stride = b_.mul(blocks, b_.word(tile_.terms * unrolled));
    return b_.loop(first, end, stride, sums, [&](Value index, ValueRange carried) {
      return step({index, tile_.terms, unrolled, end}, hasItem_, carried, indexer);
    });
  }

  void place(const Tile &tile, Value itemCount) {
    tile_ = tile;
    const Value adjacent = b_.word(tile.termsAreAdjacent ? tile.terms : tile.items);
    slot_ = b_.remainder(b_.thread(), adjacent);
    term_ = b_.quotient(b_.thread(), adjacent);
    if (tile.termsAreAdjacent) std::swap(slot_, term_);
    const Value item = b_.join(b_.blockX(), tile.items, slot_);
    hasItem_ = b_.less(item, itemCount);
    item_ = b_.atMostLast(item, itemCount);
  }

  int64_t termsUnrolled() const { return unrolling(typical(terms()) / tile_.terms); }

  /// Cuts a range at every `length`, and adds up what `sumRun` gives for each piece.
  Values sumInRuns(Value first, Value end, Value length, int64_t width,
                   llvm::function_ref<Values(Value begin, Value end)> sumRun) {
    const auto addRun = [&](Value begin, ValueRange totals) {
      const Value last = b_.make<arith::MinUIOp>(b_.add(begin, length), end);
      return kernel_.addRun(b_, totals, sumRun(begin, last));
    };
    return kernel_.roundTotals(b_,
                               b_.loop(first, end, length, kernel_.emptyTotals(b_, width), addRun));
  }

  Values sumTerms(Value first, Value blocks) {
    const int64_t unrolled = termsUnrolled();
    const auto sumRun = [&](Value begin, Value end) {
      return walk(begin, blocks, end, unrolled, kernel_.identities(b_, width_),
                  [&](Value term) { return indices(item_, term); });
    };
    const int64_t perRun = tile_.terms * runtime::kRunTerms;
    const bool isShort = terms().isStatic() && terms().constant() <= perRun;
    Values sums =
        isShort || !kernel_.sumsFloats()
            ? sumRun(first, count(true))
            : sumInRuns(first, count(true), b_.mul(blocks, b_.word(perRun)), width_, sumRun);
    for (auto [sum, kind] : llvm::zip_equal(sums, kernel_.kinds)) {
      if (stage_.reducesLast()) sum = b_.acrossLanes(kind, sum);
    }
    return sums;
  }

  void storeSums(ValueRange sums) {
    // The sums do not depend on the reduced loops, whose bounds may be zero.
    Values at(bounds_.size(), b_.integer(0));
    Value rest = item_;
    for (size_t loop = at.size(); loop-- > 0;) {
      if (stage_.isReduced[loop]) continue;
      at[loop] = b_.toIndex(b_.remainder(rest, bounds_[loop]));
      rest = b_.quotient(rest, bounds_[loop]);
    }
    at.back() = b_.mul(at.back(), width_);
    VectorBody(b_, kernel_, at, sumWidth()).storeSums(sums);
  }

  /// The sums that memory holds together, for each of several parts and each item of the tile.
  struct Partials {
    Value memory;
    int64_t first, count;  ///< Among the kernel's sums.
  };

  /// Each sum has the room of the widest, which keeps all of them aligned.
  int64_t bytesOfSum() const {
    return sumWidth() * *llvm::max_element(llvm::map_to_vector(kernel_.sumTypes, elementBytes));
  }
  int64_t sumCount() const { return std::ssize(kernel_.kinds); }
  Partials ofBlocks() { return {b_.scratch(), 0, sumCount()}; }

  /// Where sum `number` of this thread's item lies.
  Value placeOfSum(const Partials &partials, Value part, int64_t number) {
    const Value sum = b_.join(part, partials.count, b_.word(number - partials.first));
    return b_.mul(b_.toIndex(b_.join(sum, tile_.items, slot_)),
                  bytesOfSum() / elementBytes(kernel_.sumTypes[number]));
  }

  void storePart(ValueRange sums, const Partials &partials, Value part) {
    for (const int64_t number : llvm::seq(partials.first, partials.first + partials.count)) {
      b_.store(sums[number], partials.memory, placeOfSum(partials, part, number), {},
               /*aligned=*/true);
    }
  }

  Value loadSum(const Partials &partials, Value part, int64_t number) {
    return b_.load(partials.memory, placeOfSum(partials, part, number),
                   GpuBuilder::vectorOf(kernel_.sumTypes[number], sumWidth()), /*aligned=*/true);
  }

  /// Combines the sums of an item's threads, and has the first of them `finish` with the totals.
  void total(Values sums, Finish finish) {
    const int64_t distance = tile_.termsAreAdjacent ? 1 : tile_.items;
    const int64_t inWarp = std::clamp<int64_t>(kWarp / distance, 1, tile_.terms);
    for (int64_t apart = 1; apart < inWarp; apart *= 2) {
      for (auto [sum, kind] : llvm::zip_equal(sums, kernel_.kinds))
        sum = b_.combine(kind, sum, b_.shuffle(sum, apart * distance));
    }

    // The warps meet in shared memory, with as many sums at a time as it holds.
    const int64_t warps = tile_.terms / inWarp;
    const int64_t bytesPerSum = warps * tile_.items * bytesOfSum();
    Partials waiting{};
    const auto addWarps = [&] {
      for (const int64_t number : llvm::seq(waiting.first, waiting.first + waiting.count)) {
        sums[number] = b_.combinePairwise(kernel_.kinds[number], warps, [&](int64_t warp) {
          return warp == 0 ? sums[number] : loadSum(waiting, b_.word(warp), number);
        });
      }
    };
    for (int64_t first = 0; warps > 1 && first < sumCount(); first += waiting.count) {
      if (first > 0) {
        addWarps();
        b_.barrier();
      }
      waiting = {b_.shared(), first, std::min(sumCount() - first, kMostSharedBytes / bytesPerSum)};
      grid_.sharedBytes = std::max(grid_.sharedBytes, waiting.count * bytesPerSum);
      b_.when(b_.equal(b_.remainder(term_, b_.word(inWarp)), b_.word(0)),
              [&] { storePart(sums, waiting, b_.quotient(term_, b_.word(inWarp))); });
      b_.barrier();
    }
    b_.when(b_.both(b_.equal(term_, b_.word(0)), hasItem_), [&] {
      addWarps();
      finish(sums);
    });
  }

  void emitSums() {
    const int64_t length = typical(terms());
    place(stage_.reducesLast() ? Tile::ofRows(length) : Tile::ofColumns(typical(items()), length),
          itemCount());
    grid_.itemsPerBlock = tile_.items;
    const auto store = [&](ValueRange sums) { storeSums(sums); };
    const int64_t round = tile_.terms * termsUnrolled();
    if (terms().isStatic() && length <= 2 * round) return total(sumTerms(term_, b_.word(1)), store);

    // Blocks of the same `blockIdx.x` share its items.
    grid_.termsPerBlock = round;
    grid_.partialBytes = sumCount() * tile_.items * bytesOfSum();
    const Value blocks = b_.blocksY();
    const Value firstPart = b_.mul(b_.blockX(), blocks);
    const Value isShared = b_.less(b_.word(1), blocks);
    total(sumTerms(b_.join(b_.blockY(), round, term_), blocks), [&](ValueRange sums) {
      b_.when(b_.equal(blocks, b_.word(1)), [&] { store(sums); });
      b_.when(isShared, [&] { storePart(sums, ofBlocks(), b_.add(firstPart, b_.blockY())); });
    });
    b_.when(isShared, [&] {
      b_.when(isLastBlock(blocks), [&] { total(sumParts(firstPart, blocks), store); });
    });
  }

  Value isLastBlock(Value blocks) {
    const Value flag = b_.integer(grid_.sharedBytes++);
    b_.barrier();
    b_.when(b_.equal(b_.thread(), b_.word(0)), [&] {
      const Value counter = b_.address(b_.counters(), b_.toIndex(b_.blockX()), b_.getI32Type());
      b_.store(b_.arriveLast(counter, blocks), b_.shared(), flag);
    });
    b_.barrier();
    return b_.load(b_.shared(), flag, b_.getI1Type());
  }

  /// This thread's share of the sums that the blocks have left.
  Values sumParts(Value firstPart, Value blocks) {
    const auto sumRun = [&](Value first, Value /*end*/) {
      Values sums = kernel_.identities(b_, sumWidth());
      for (int64_t copy = 0; copy < kMostUnrolled; ++copy) {
        const Value part = b_.add(first, b_.word(copy * tile_.terms));
        const Value place = b_.add(firstPart, b_.atMostLast(part, blocks));
        for (auto [number, sum, kind] : llvm::enumerate(sums, kernel_.kinds)) {
          const Value more = loadSum(ofBlocks(), place, static_cast<int64_t>(number));
          sum = b_.select(b_.less(part, blocks), b_.combine(kind, sum, more), sum);
        }
      }
      return sums;
    };
    return sumInRuns(term_, blocks, b_.word(tile_.terms * kMostUnrolled), sumWidth(), sumRun);
  }

  GpuBuilder &b_;
  const GpuStage &stage_;
  const BoundKernel &kernel_;
  int64_t width_;
  Values bounds_;
  GpuGrid grid_;
  Tile tile_;
  Value slot_;  ///< This thread's item among the block's.
  Value item_, hasItem_;
  Value term_;  ///< Its place among the item's threads.
};

}  // namespace

bool GpuGrid::fitsLargeSteps() const {
  const auto inLargeStep = [](const Extent &extent) {
    double total = 0;
    for (const auto &[dims, factor] : extent.terms())
      total += factor * (dims.size() == 1 ? kLargeBatch : std::pow(kLargeSide, dims.size()));
    return total;
  };
  return limit == 0 ||
         std::max(inLargeStep(items), inLargeStep(terms)) <= static_cast<double>(limit);
}

GpuGrid emitStages(GpuBuilder &b, const GpuStages &stages,
                   llvm::MutableArrayRef<BoundKernel> kernels) {
  const int64_t limit = b.hasWideWords() ? 0 : kMostIn32Bits;
  if (stages.size() == 1) {
    GpuGrid grid = StageEmitter(b, stages[0], kernels[0], product(stages[0].loops)).emitAlone();
    grid.limit = limit;
    return grid;
  }
  GpuGrid grid{.items = stages[0].items(), .limit = limit};
  Tile tile;
  Value rowCount;
  for (auto [stage, kernel] : llvm::zip_equal(stages, kernels)) {
    StageEmitter emitter(b, stage, kernel, over(product(stage.loops), grid.items));
    if (rowCount) {
      b.barrier();
    } else {
      tile = Tile::ofRows(typical(emitter.terms()));
      rowCount = emitter.itemCount();
    }
    grid.sharedBytes = std::max(grid.sharedBytes, emitter.emitRows(tile, rowCount, grid.items));
    // A stage counts its items through all rows.
    const int64_t perRow = over(emitter.items(), grid.items).constant();
    grid.limit = std::min(grid.limit, limit / std::max<int64_t>(perRow, 1));
  }
  grid.itemsPerBlock = tile.items;
  return grid;
}

}  // namespace fleet::passes
