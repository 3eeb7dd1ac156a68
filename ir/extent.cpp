#include "ir/extent.h"

#include <algorithm>
#include <array>
#include <deque>
#include <iterator>
#include <mutex>
#include <numeric>

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MathExtras.h"

namespace fleet::ir {
namespace {

constexpr std::array<llvm::StringRef, 4> kDimNames = {"batch", "global_batch", "batch_offset",
                                                      "rank"};
/// The derived sizes are numbered from here, in the order in which this process meets them.
constexpr uint32_t kFirstDerived = 1U << 30;
/// The numbers of lengths and of open sizes are below this.
constexpr unsigned kMostOpenSizes = 1U << 16;

/// Arithmetic on factors stops here, rather than overflow. No valid extent reaches it.
constexpr int64_t kHugeFactor = int64_t{1} << 61;

uint32_t numberOf(Dim dim) { return static_cast<uint32_t>(dim); }
bool isOpenDim(Dim dim) {
  return numberOf(dim) >= kDimNames.size() && numberOf(dim) < kFirstDerived;
}
bool isLengthDim(Dim dim) { return isOpenDim(dim) && numberOf(dim) % 2 == 0; }

/// Gives equal derived sizes one number, so that extents compare as polynomials.
class Derivations {
 public:
  static Derivations &all() {
    static auto *const own = new Derivations();  // Threads may outlive the process's statics.
    return *own;
  }

  Dim add(Derived derived) {
    const std::scoped_lock lock(mutex_);
    const auto [entry, isNew] = numbers_.try_emplace(derived.text, kFirstDerived + list_.size());
    if (isNew) list_.push_back(std::move(derived));
    return static_cast<Dim>(entry->second);
  }

  const Derived &at(Dim dim) {
    const std::scoped_lock lock(mutex_);
    return list_[numberOf(dim) - kFirstDerived];
  }

 private:
  std::mutex mutex_;
  std::deque<Derived> list_;
  llvm::StringMap<uint32_t> numbers_;
};

std::string nameOf(Dim dim) {
  if (const Derived *derived = Extent::derivationOf(dim)) return derived->text;
  if (!isOpenDim(dim)) return kDimNames[numberOf(dim)].str();
  return (isLengthDim(dim) ? "length" : "size") + std::to_string(numberOf(dim) / 2 - 2);
}

/// Reads extents from the front of a text. After a mistake it gives zeros.
class ExtentParser {
 public:
  explicit ExtentParser(llvm::StringRef text) : rest_(text) {}

  [[nodiscard]] bool hasReadAll() const { return isValid_ && rest_.trim().empty(); }

  bool take(llvm::StringRef word) {
    rest_ = rest_.ltrim();
    return isValid_ && rest_.consume_front(word);
  }

  Extent sum() {
    constexpr int kDeepest = 32;
    isValid_ = isValid_ && ++depth_ <= kDeepest;
    Extent total = take("-") ? term() * -1 : term();
    for (bool subtracts = false; (subtracts = take("-")) || take("+");)
      total = total + term() * (subtracts ? -1 : 1);
    --depth_;
    for (const auto &[dims, factor] : total.terms())
      isValid_ = isValid_ && std::abs(factor) < kHugeFactor;
    return total;
  }

 private:
  void expect(llvm::StringRef word) { isValid_ = take(word); }

  int64_t number(int64_t least, int64_t limit) {
    uint64_t value = 0;
    rest_ = rest_.ltrim();
    isValid_ = isValid_ && !rest_.consumeInteger(10, value) &&
               std::cmp_greater_equal(value, least) && std::cmp_less(value, limit);
    return isValid_ ? static_cast<int64_t>(value) : least;
  }

  Extent term() {
    Extent product = factor();
    while (take("*")) product = product * factor();
    return product;
  }

  Extent factor() {
    if (take("floor(")) {
      const bool isBracketed = take("(");
      const Extent dividend = sum();
      if (isBracketed) expect(")");
      expect("/");
      const int64_t divisor = number(1, kLongest * kLongest);
      expect(")");
      return dividend.floorDivide(divisor);
    }
    if (take("min(")) {
      const Extent first = sum();
      expect(",");
      const Extent second = sum();
      expect(")");
      return lesser(first, second);
    }
    if (take("length")) return lengthDim(number(0, kMostOpenSizes));
    if (take("size")) return sizeDim(number(0, kMostOpenSizes));
    for (const Dim dim : {Dim::BatchOffset, Dim::Batch, Dim::GlobalBatch, Dim::Rank}) {
      if (take(nameOf(dim))) return dim;
    }
    return number(0, kHugeFactor);
  }

  llvm::StringRef rest_;
  bool isValid_ = true;
  int depth_ = 0;
};

/// The least value that `dim` can have, or 0 for a derived size that may be negative: a step in
/// which it is has no use.
int64_t leastOf(Dim dim) {
  const Derived *derived = Extent::derivationOf(dim);
  if (derived == nullptr) return isOpenDim(dim) ? 1 : 0;
  if (derived->divisor > 0) return derived->first.isAtLeast(derived->divisor) ? 1 : 0;
  return derived->first.isAtLeast(1) && derived->second.isAtLeast(1) ? 1 : 0;
}

}  // namespace

bool operator<(Dim lhs, Dim rhs) {
  if (std::min(numberOf(lhs), numberOf(rhs)) < kFirstDerived) return numberOf(lhs) < numberOf(rhs);
  return lhs != rhs && nameOf(lhs) < nameOf(rhs);
}

Extent::Extent(int64_t constant) { addTerm({}, constant); }
Extent::Extent(Dim dim) { addTerm({dim}, 1); }

const Derived *Extent::derivationOf(Dim dim) {
  return numberOf(dim) < kFirstDerived ? nullptr : &Derivations::all().at(dim);
}

void Extent::addTerm(Dims dims, int64_t factor) {
  std::ranges::sort(dims, std::less());
  auto *term = llvm::partition_point(terms_, [&](const auto &each) { return each.first < dims; });
  if (term == terms_.end() || term->first != dims) term = terms_.insert(term, {std::move(dims), 0});
  const auto bounded = [](int64_t value) { return std::clamp(value, -kHugeFactor, kHugeFactor); };
  term->second = bounded(term->second + bounded(factor));
  if (term->second == 0) terms_.erase(term);
}

std::optional<Extents> parseExtents(llvm::StringRef text) {
  ExtentParser parser(text);
  Extents extents = {parser.sum()};
  while (parser.take(",")) extents.push_back(parser.sum());
  return parser.hasReadAll() ? std::optional(extents) : std::nullopt;
}

std::optional<Extent> Extent::parse(llvm::StringRef text) {
  const std::optional<Extents> all = parseExtents(text);
  return all && all->size() == 1 ? std::optional(all->front()) : std::nullopt;
}

std::string Extent::str() const {
  std::string text;
  for (const auto &[dims, factor] : llvm::reverse(terms_)) {
    llvm::SmallVector<std::string> words;
    if (std::abs(factor) != 1 || dims.empty()) words.push_back(std::to_string(std::abs(factor)));
    for (const Dim dim : dims) words.push_back(nameOf(dim));
    if (!text.empty()) text += factor < 0 ? " - " : " + ";
    if (text.empty() && factor < 0) text += "-";
    text += llvm::join(words, "*");
  }
  return text.empty() ? "0" : text;
}

bool Extent::isStatic() const { return terms_.empty() || terms_.back().first.empty(); }

int64_t Extent::constant() const {
  return !terms_.empty() && terms_.front().first.empty() ? terms_.front().second : 0;
}

bool Extent::usesAny(llvm::function_ref<bool(Dim)> test) const {
  const auto holds = [&](Dim dim) {
    const Derived *derived = derivationOf(dim);
    return derived ? derived->first.usesAny(test) || derived->second.usesAny(test) : test(dim);
  };
  return llvm::any_of(terms_, [&](const auto &term) { return llvm::any_of(term.first, holds); });
}

bool Extent::uses(Dim dim) const {
  return usesAny([&](Dim own) { return own == dim; });
}

bool Extent::usesLength() const { return usesAny(isLengthDim); }
bool Extent::usesOpen() const { return usesAny(isOpenDim); }
bool Extent::isLength() const { return isOpen() && usesLength(); }

bool Extent::isOpen() const {
  return terms_.size() == 1 && terms_[0].second == 1 && terms_[0].first.size() == 1 &&
         isOpenDim(terms_[0].first[0]);
}

bool Extent::isAtLeast(int64_t least) const {
  Extent total;
  for (const auto &[dims, factor] : terms_) {
    if (factor < 0 && !dims.empty()) {
      // A minimum that is taken away is at most each of its two sizes.
      const Derived *derived = dims.size() == 1 ? derivationOf(dims[0]) : nullptr;
      if (derived == nullptr || derived->divisor > 0) return false;
      const auto holdsWith = [&, dim = dims[0], factor = factor](const Extent &most) {
        return (*this + (most - dim) * factor).isAtLeast(least);
      };
      return holdsWith(derived->first) || holdsWith(derived->second);
    }
    if (llvm::all_of(dims, [](Dim dim) { return leastOf(dim) > 0; })) total = total + factor;
  }
  return total.constant() >= least;
}

Extent Extent::substitute(llvm::function_ref<Extent(Dim)> valueOf) const {
  const auto substituted = [&](Dim dim) {
    const Derived *derived = derivationOf(dim);
    if (derived == nullptr) return valueOf(dim);
    const Extent first = derived->first.substitute(valueOf);
    return derived->divisor > 0 ? first.floorDivide(derived->divisor)
                                : lesser(first, derived->second.substitute(valueOf));
  };
  Extent result;
  for (const auto &[dims, factor] : terms_) {
    Extent term = factor;
    for (const Dim dim : dims) term = term * substituted(dim);
    result = result + term;
  }
  return result;
}

Extent Extent::replace(Dim from, Dim to) const {
  return substitute([&](Dim dim) { return Extent(dim == from ? to : dim); });
}

Extent Extent::atLongest() const {
  return substitute([](Dim dim) { return isLengthDim(dim) ? Extent(kLongest) : Extent(dim); });
}

// The whole multiples of the divisor leave the quotient, so that equal sizes have one form.
Extent Extent::floorDivide(int64_t divisor) const {
  Extent whole;
  Extent rest;
  int64_t common = divisor;
  for (const auto &[dims, factor] : terms_) {
    whole.addTerm(dims, llvm::divideFloorSigned(factor, divisor));
    rest.addTerm(dims, llvm::mod(factor, divisor));
    if (!dims.empty()) common = std::gcd(common, factor);
  }
  if (rest.isStatic()) return whole;
  if (common > 1) return whole + rest.floorDivide(common).floorDivide(divisor / common);
  const auto &[dims, factor] = rest.terms_.back();
  const bool isOneDim =
      factor == 1 && dims.size() == 1 && rest == Extent(dims[0]) + rest.constant();
  if (const Derived *inner = isOneDim ? derivationOf(dims[0]) : nullptr;
      inner != nullptr && inner->divisor > 0 && std::max(inner->divisor, divisor) < kLongest) {
    return whole +
           (inner->first + rest.constant() * inner->divisor).floorDivide(inner->divisor * divisor);
  }
  const std::string text = rest.terms_.size() > 1 ? "(" + rest.str() + ")" : rest.str();
  return whole + Derivations::all().add(
                     {rest, 0, divisor, "floor(" + text + "/" + std::to_string(divisor) + ")"});
}

Extent lesser(const Extent &lhs, const Extent &rhs) {
  if ((lhs - rhs).isAtLeast(0)) return rhs;
  if ((rhs - lhs).isAtLeast(0)) return lhs;
  if (lhs.str() < rhs.str()) return lesser(rhs, lhs);
  return Derivations::all().add({lhs, rhs, 0, "min(" + lhs.str() + ", " + rhs.str() + ")"});
}

std::optional<Extent> Extent::divide(const Extent &divisor) const {
  if (divisor.terms_.empty()) return std::nullopt;
  // Long division, in which the terms of the highest degree lead.
  const auto leadOf = [](const Extent &extent) {
    return *std::ranges::max_element(extent.terms_, [](const auto &one, const auto &other) {
      return one.first.size() != other.first.size() ? one.first.size() < other.first.size()
                                                    : other.first < one.first;
    });
  };
  const auto [byDims, byFactor] = leadOf(divisor);
  Extent result;
  for (Extent left = *this; !left.terms_.empty();) {
    const auto [dims, factor] = leadOf(left);
    if (factor % byFactor != 0 || std::abs(factor) == kHugeFactor ||
        !std::ranges::includes(dims, byDims, std::less()))
      return std::nullopt;
    Dims rest;
    std::ranges::set_difference(dims, byDims, std::back_inserter(rest), std::less());
    Extent part;
    part.addTerm(rest, factor / byFactor);
    result = result + part;
    left = left - part * divisor;
  }
  return result;
}

Extent operator+(Extent lhs, const Extent &rhs) {
  for (const auto &[dims, factor] : rhs.terms_) lhs.addTerm(dims, factor);
  return lhs;
}

Extent operator*(const Extent &lhs, const Extent &rhs) {
  Extent result;
  for (const auto &[leftDims, leftFactor] : lhs.terms_) {
    for (const auto &[rightDims, rightFactor] : rhs.terms_) {
      Extent::Dims dims = leftDims;
      llvm::append_range(dims, rightDims);
      int64_t factor = 0;
      if (llvm::MulOverflow(leftFactor, rightFactor, factor))
        factor = (leftFactor < 0) == (rightFactor < 0) ? kHugeFactor : -kHugeFactor;
      result.addTerm(dims, factor);
    }
  }
  return result;
}

}  // namespace fleet::ir
