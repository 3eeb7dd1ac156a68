// Matrix products, and Einstein's sums.

#include "frontends/layers/layer.h"
#include "llvm/ADT/StringExtras.h"

namespace fleet {

using namespace frontend;  // NOLINT(google-build-using-namespace)

namespace {

Expr withLastTwoSwapped(const Expr &x) {
  const int64_t last = std::ssize(x.shape()) - 1;
  return moveDim(x, last, last - 1);
}

/// Integers have no library, and are multiplied in a kernel.
Expr multiplyIntegers(const Expr &x, const Expr &y) {
  Builder &b = x.builder();
  Extents terms = x.shape();
  terms.push_back(y.shape().back());
  const int64_t inner = std::ssize(terms) - 2;
  return b.sum(b.spread(x, terms, inner + 1) * b.spread(y, terms, inner - 1), inner);
}

}  // namespace

Expr frontend::multiplyStacks(Layer &layer, Expr x, Expr y, bool transposeX, bool transposeY) {
  Builder &b = layer.b;
  const bool areFloats = dtypeOf(x) == DType::Float32;
  // Against one matrix, the rows of a whole stack make one product.
  const bool joinsRows = areFloats && y.shape().size() == 2 && x.shape().size() > 2;
  if (transposeX && (joinsRows || !areFloats)) x = withLastTwoSwapped(x);
  if (transposeY && !areFloats) y = withLastTwoSwapped(y);
  transposeX = transposeX && areFloats && !joinsRows;
  transposeY = transposeY && areFloats;

  Extents left = x.shape();
  Extents right = y.shape();
  Extent &columns = left.end()[transposeX ? -2 : -1];
  Extent &rows = right.end()[transposeY ? -1 : -2];
  const std::optional<Extent> inner = commonSize(columns, rows, /*isFirst=*/false);
  if (!inner) {
    if (transposeX) std::swap(left.back(), left.end()[-2]);
    if (transposeY) std::swap(right.back(), right.end()[-2]);
    layer.refuse("cannot multiply matrices of shapes {} and {}", describe(left), describe(right));
  }
  columns = rows = *inner;
  x = layer.fit(x, left);
  y = layer.fit(y, right);
  if (joinsRows) {
    const Expr all = b.reshape(x, {product(ArrayRef(left).drop_back()), left.back()});
    left.back() = right[transposeY ? 0 : 1];
    return b.reshape(b.apply<MatmulOp>(all, y, false, transposeY), left);
  }
  const Extents stack = layer.commonShape(
      {Extents(ArrayRef(left).drop_back(2)), Extents(ArrayRef(right).drop_back(2))});
  const auto stacked = [&](const Expr &matrices) {
    Extents shape = stack;
    llvm::append_range(shape, ArrayRef(matrices.shape()).take_back(2));
    return layer.broadcast(matrices, shape);
  };
  x = stacked(x);
  y = stacked(y);
  return areFloats ? b.apply<MatmulOp>(x, y, transposeX, transposeY) : multiplyIntegers(x, y);
}

namespace layers {
namespace {

void requireOneType(Layer &layer, const Expr &x, const Expr &y) {
  if (dtypeOf(x) == dtypeOf(y)) return;
  layer.refuse<DTypeError>("cannot mix {} and {}; cast one of them", to_string(dtypeOf(x)),
                           to_string(dtypeOf(y)));
}

/// A tensor with a letter for each dimension. The dimensions of an ellipsis get digits.
struct Lettered {
  Expr value;
  std::string letters;

  [[nodiscard]] bool has(char letter) const { return letters.find(letter) != std::string::npos; }

  [[nodiscard]] Extents sizesOf(StringRef some) const {
    return Extents(
        llvm::map_range(some, [&](char letter) { return value.shape()[letters.find(letter)]; }));
  }

  [[nodiscard]] Expr inOrder(StringRef order) const {
    return value.builder().transpose(value, llvm::map_to_vector(order, [&](char letter) {
                                       return static_cast<int64_t>(letters.find(letter));
                                     }));
  }

  /// Sums over the letters that are not `kept`.
  void keepOnly(StringRef kept) {
    SmallVector<int64_t> dims;
    for (const auto [dim, letter] : llvm::enumerate(letters)) {
      if (!kept.contains(letter)) dims.push_back(static_cast<int64_t>(dim));
    }
    value = value.builder().sum(value, dims);
    std::erase_if(letters, [&](char letter) { return !kept.contains(letter); });
  }
};

class Einsum {
 public:
  Einsum(Layer &layer, std::string equation)
      : layer_(layer), b_(layer.b), equation_(std::move(equation)) {
    llvm::erase_if(equation_, llvm::isSpace);
  }

  Expr run(const std::vector<Variable> &operands) {
    const auto [inputs, output] = StringRef(equation_).split("->");
    SmallVector<StringRef> terms;
    inputs.split(terms, ',');
    if (terms.size() != operands.size())
      layer_.refuse("'{}' has {} operand(s), but there are {}", equation_, terms.size(),
                    operands.size());
    std::vector<Lettered> factors;
    for (const auto [term, operand] : llvm::zip_equal(terms, operands)) {
      const Expr value = layer_.numbers(operand);
      factors.push_back({value, lettersOf(term, value.shape().size())});
      requireOneType(layer_, factors.front().value, value);
    }
    const std::string result = StringRef(equation_).contains("->") ? statedResult(output, factors)
                                                                   : impliedResult(factors);
    findSizes(factors);
    for (Lettered &factor : factors) normalize(factor);
    Lettered total = factors.front();
    for (size_t next = 1; next < factors.size(); ++next) {
      std::string later = result;
      for (const Lettered &factor : llvm::drop_begin(factors, next + 1)) later += factor.letters;
      total = contract(total, factors[next], later);
    }
    total.keepOnly(result);
    return total.inOrder(result);
  }

 private:
  static constexpr StringRef kEllipsis = "...";
  /// The letters of an ellipsis are the last of these, so that ellipses line up at their ends.
  static constexpr StringRef kUnnamed = "0123456789";

  std::string lettersOf(StringRef term, std::optional<size_t> rank) {
    const auto [before, after] = term.split(kEllipsis);
    const size_t named = before.size() + after.size();
    const bool isOpen = term.contains(kEllipsis);
    if (!llvm::all_of(before, llvm::isAlpha) || !llvm::all_of(after, llvm::isAlpha))
      layer_.refuse("'{}' may have only letters and one ellipsis for each tensor", equation_);
    if (rank && (*rank < named || *rank > named + (isOpen ? kUnnamed.size() : 0)))
      layer_.refuse("'{}' does not fit a tensor of {} dimension(s)", term.str(), *rank);
    if (rank) unnamed_ = std::max(unnamed_, *rank - named);
    const size_t count = rank ? *rank - named : unnamed_;
    return (before + kUnnamed.take_back(isOpen ? count : 0) + after).str();
  }

  std::string statedResult(StringRef output, ArrayRef<Lettered> factors) {
    const std::string letters = lettersOf(output, std::nullopt);
    for (const char letter : letters) {
      const auto hasIt = [&](const Lettered &factor) { return factor.has(letter); };
      if (llvm::count(letters, letter) > 1 || llvm::none_of(factors, hasIt))
        layer_.refuse("the result of '{}' must have '{}' once, and from an operand", equation_,
                      letter);
    }
    return letters;
  }

  /// The ellipsis, and then the letters that occur once, in alphabetical order.
  [[nodiscard]] std::string impliedResult(ArrayRef<Lettered> factors) const {
    std::string all;
    for (const Lettered &factor : factors) all += factor.letters;
    std::string once;
    llvm::copy_if(all, std::back_inserter(once), [&](char letter) {
      return llvm::isAlpha(letter) && llvm::count(all, letter) == 1;
    });
    llvm::sort(once);
    return kUnnamed.take_back(unnamed_).str() + once;
  }

  void findSizes(ArrayRef<Lettered> factors) {
    for (const Lettered &factor : factors) {
      for (const auto [dim, letter, size] : llvm::enumerate(factor.letters, factor.value.shape())) {
        Extent &known = sizes_.try_emplace(letter, 1).first->second;
        if (size == 1) continue;
        const std::optional<Extent> common = known == 1 ? size : commonSize(known, size, dim == 0);
        if (!common)
          layer_.refuse("in '{}', one dimension has the sizes {} and {}", equation_, known.str(),
                        size.str());
        known = *common;
      }
    }
  }

  /// Broadcasts `x` to its letters' sizes, and takes the diagonal of a letter that it repeats.
  void normalize(Lettered &x) {
    const Extents shape(llvm::map_range(x.letters, [&](char letter) { return sizes_.at(letter); }));
    x.value = layer_.broadcast(x.value, shape);
    for (auto dim = std::ssize(x.letters); dim-- > 0;) {
      const auto first = static_cast<int64_t>(x.letters.find(x.letters[dim]));
      if (first == dim) continue;
      const Expr rows = b_.iota(x.value.shape(), first);
      const Expr isDiagonal = compare(rows, Predicate::Eq, b_.iota(x.value.shape(), dim));
      x.value = b_.sum(b_.select(isDiagonal, x.value, 0.0), dim);
      x.letters.erase(dim, 1);
    }
  }

  /// The product of two factors, summed over the letters that are not `later`.
  Lettered contract(Lettered x, Lettered y, const std::string &later) {
    x.keepOnly(later + y.letters);
    y.keepOnly(later + x.letters);
    std::string stack;
    std::string rows;
    std::string inner;
    std::string columns;
    for (const char letter : x.letters) {
      std::string &shared = StringRef(later).contains(letter) ? stack : inner;
      (y.has(letter) ? shared : rows) += letter;
    }
    llvm::copy_if(y.letters, std::back_inserter(columns),
                  [&](char letter) { return !x.has(letter); });
    const std::string letters = stack + rows + columns;
    const Extents shape(llvm::map_range(letters, [&](char letter) { return sizes_.at(letter); }));
    if (inner.empty() || (rows.empty() && columns.empty())) {
      const std::string all = letters + inner;
      const Expr left = spreadOver(x, all);
      Lettered terms{left * spreadOver(y, all), all};
      terms.keepOnly(letters);
      return terms;
    }
    const auto [left, isLeftFlipped] = matricesOf(x, stack, rows, inner);
    const auto [right, isRightFlipped] = matricesOf(y, stack, inner, columns);
    return {b_.reshape(multiplyStacks(layer_, left, right, isLeftFlipped, isRightFlipped), shape),
            letters};
  }

  Expr spreadOver(const Lettered &x, StringRef all) {
    std::string own;
    SmallVector<int64_t> dims;
    for (const auto [dim, letter] : llvm::enumerate(all)) {
      if (!x.has(letter)) continue;
      own += letter;
      dims.push_back(static_cast<int64_t>(dim));
    }
    const Extents shape(llvm::map_range(all, [&](char letter) { return sizes_.at(letter); }));
    return b_.expand(x.inOrder(own), shape, dims);
  }

  /// `x` as a stack of matrices, and whether those are transposed, which moves fewer elements.
  std::pair<Expr, bool> matricesOf(const Lettered &x, const std::string &stack, std::string rows,
                                   std::string columns) {
    const bool isFlipped = !columns.empty() && StringRef(rows).contains(x.letters.back());
    if (isFlipped) std::swap(rows, columns);
    Extents shape = x.sizesOf(stack);
    shape.append({product(x.sizesOf(rows)), product(x.sizesOf(columns))});
    return {b_.reshape(x.inOrder(stack + rows + columns), shape), isFlipped};
  }

  Layer &layer_;
  Builder &b_;
  std::string equation_;
  size_t unnamed_ = 0;  ///< The dimensions of the longest ellipsis.
  std::map<char, Extent> sizes_;
};

}  // namespace

Variable matmul(const Variable &x, const Variable &y, const MatmulOptions &options, Where where) {
  Layer layer("matmul", where);
  Builder &b = layer.b;
  Expr left = layer.numbers(x);
  Expr right = layer.numbers(y);
  requireOneType(layer, left, right);
  if (left.shape().empty() || right.shape().empty())
    layer.refuse("cannot multiply matrices of shapes {} and {}", describe(left.shape()),
                 describe(right.shape()));
  // A vector is a row on the left and a column on the right, whose dimension the result lacks.
  const bool isRow = left.shape().size() == 1;
  const bool isColumn = right.shape().size() == 1;
  if (isRow) left = b.reshape(left, {1, left.shape()[0]});
  if (isColumn) right = b.reshape(right, {right.shape()[0], 1});
  const Expr result = multiplyStacks(layer, left, right, options.transpose_x && !isRow,
                                     options.transpose_y && !isColumn);
  Extents shape = result.shape();
  if (isRow) shape.erase(shape.end() - 2);
  if (isColumn) shape.pop_back();
  return layer.finish(b.reshape(result, shape));
}

Variable einsum(const std::string &equation, const std::vector<Variable> &operands, Where where) {
  Layer layer("einsum", where);
  return layer.finish(Einsum(layer, equation).run(operands));
}

}  // namespace layers
}  // namespace fleet
