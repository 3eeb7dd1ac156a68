#include "frontends/paddle/counters.h"

namespace fleet::paddle {
namespace {

/// Products of two such numbers cannot overflow.
constexpr int64_t kLargestFactor = std::numeric_limits<int32_t>::max();
/// The most ops that are looked at for one question.
constexpr int kMostVisits = 256;

bool holdsIntegers(Value x) { return dtypeOf(x) == DType::Int64; }

std::optional<int64_t> numberIn(const Linear &x) {
  if (!x.factors.empty() || !x.offset.isStatic() || std::abs(x.offset.constant()) > kLargestFactor)
    return std::nullopt;
  return x.offset.constant();
}

class LinearFinder {
 public:
  Linear find(Value x, int64_t position) {
    const bool isPlain = holdsIntegers(x) && typeOf(x).hasStaticShape() && ++visits_ < kMostVisits;
    if (isPlain && typeOf(x).getNumElements() == 1) position = 0;
    const std::optional<Linear> found = isPlain && x.getDefiningOp() != nullptr
                                            ? ofResult(x.getDefiningOp(), position)
                                            : std::nullopt;
    const auto isSmall = [](const auto &term) { return std::abs(term.second) <= kLargestFactor; };
    if (found && llvm::all_of(found->factors, isSmall)) return *found;
    return {0, {{{x.getAsOpaquePointer(), position}, 1}}};
  }

 private:
  std::optional<Linear> ofResult(Operation *op, int64_t position) {
    if (auto constant = dyn_cast<ConstantOp>(op))
      return Linear{static_cast<int64_t>(constant.getValue())};
    if (auto extent = dyn_cast<ExtentOp>(op))
      return Linear{Extent::of(extent.getExtent()).replace(Dim::GlobalBatch, Dim::Batch)};
    const auto operand = [&](unsigned index) { return find(op->getOperand(index), position); };
    if (isa<ReshapeOp>(op) || (isa<ExpandOp>(op) && product(shapeOf(op->getOperand(0))) == 1))
      return operand(0);
    if (isa<AddOp, SubOp>(op)) return operand(0).plus(operand(1), isa<AddOp>(op) ? 1 : -1);
    if (isa<MulOp>(op)) {
      const Linear x = operand(0);
      const Linear y = operand(1);
      if (const std::optional<int64_t> times = numberIn(y)) return Linear().plus(x, *times);
      if (const std::optional<int64_t> times = numberIn(x)) return Linear().plus(y, *times);
      if (x.size() && y.size()) return Linear{x.offset * y.offset};
    }
    if (auto concat = dyn_cast<ConcatOp>(op); concat && concat.getDim() == 0) {
      for (const Value part : op->getOperands()) {
        if (position < typeOf(part).getNumElements()) return find(part, position);
        position -= typeOf(part).getNumElements();
      }
    }
    return std::nullopt;
  }

  int visits_ = 0;
};

/// A number that is negative exactly if the comparison holds.
std::optional<Linear> excessOf(Value condition) {
  auto comparison = condition.getDefiningOp<CompareOp>();
  if (!comparison || !holdsIntegers(comparison.getLhs())) return std::nullopt;
  const Predicate kind = comparison.getPredicate();
  if (kind == Predicate::Eq || kind == Predicate::Ne) return std::nullopt;
  const Linear difference =
      Linear::of(comparison.getLhs()).plus(Linear::of(comparison.getRhs()), -1);
  return Linear{kind == Predicate::Le || kind == Predicate::Ge ? -1 : 0}.plus(
      difference, kind == Predicate::Lt || kind == Predicate::Le ? 1 : -1);
}

/// The conditions that must all hold for this one to.
SmallVector<Value> conjunctsOf(Value condition) {
  SmallVector<Value> found;
  SmallVector<Value> pending = {condition};
  for (int visits = 0; !pending.empty(); ++visits) {
    const Value next = pending.pop_back_val();
    Operation *op = visits < kMostVisits ? next.getDefiningOp() : nullptr;
    auto select = dyn_cast_if_present<SelectOp>(op);
    auto otherwise = select ? select.getRhs().getDefiningOp<ConstantOp>() : nullptr;
    if (llvm::isa_and_present<ReshapeOp, ExpandOp>(op)) {
      pending.push_back(op->getOperand(0));
    } else if (otherwise && otherwise.getValue() == 0.0) {
      pending.append({select.getCondition(), select.getLhs()});
    } else {
      found.push_back(next);
    }
  }
  return found;
}

}  // namespace

Linear Linear::of(Value tensor, int64_t position) { return LinearFinder().find(tensor, position); }

Linear Linear::plus(const Linear &other, int64_t times) const {
  Linear sum = {offset + other.offset * times, factors};
  for (const auto &[element, factor] : other.factors) {
    sum.factors[element] += factor * times;
    if (sum.factors[element] == 0) sum.factors.erase(element);
  }
  return sum;
}

void Counters::consider(Value first, Value inside, Value next) {
  if (!holdsIntegers(inside) || product(shapeOf(inside)) != 1 || product(shapeOf(next)) != 1)
    return;
  const std::optional<Extent> start = Linear::of(first).size();
  const std::optional<int64_t> stride = numberIn(Linear::of(next).plus(Linear::of(inside), -1));
  if (start && stride) counters_[{inside.getAsOpaquePointer(), 0}] = {*start, *stride};
}

std::optional<Extent> Counters::inRound(const Linear &x, const Extent &round) const {
  Extent first = x.offset;
  Extent stride;
  for (const auto &[element, factor] : x.factors) {
    const auto counter = counters_.find(element);
    if (counter == counters_.end()) return std::nullopt;
    first = first + counter->second.first * factor;
    stride = stride + Extent(counter->second.stride) * factor;
  }
  return stride.isAtLeast(0) ? std::optional(first + stride * round) : std::nullopt;
}

std::optional<Rounds> Counters::rounds(Value begins, Value goesOn) const {
  const SmallVector<Value> first = conjunctsOf(begins);
  const SmallVector<Value> later = conjunctsOf(goesOn);
  for (const Value condition : later) {
    const std::optional<Linear> excess = excessOf(condition);
    const std::optional<Extent> before = excess ? inRound(*excess, -1) : std::nullopt;
    const std::optional<Extent> after = excess ? inRound(*excess, 0) : std::nullopt;
    if (!before || !after || *before == *after) continue;
    const int64_t stride = (*after - *before).constant();
    const Extent count = (lesser(*before, 0) * -1 + (stride - 1)).floorDivide(stride);
    const std::optional<Linear> opening = first.size() == 1 ? excessOf(first[0]) : std::nullopt;
    if (later.size() == 1 && opening && opening->size() == before) return Rounds{count, true};
    return Rounds{count + 1 - lesser(count, 1)};
  }
  return std::nullopt;
}

}  // namespace fleet::paddle
