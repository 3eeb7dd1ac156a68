// Winograd's minimal filtering (Lavin and Gray, 2016). A 6 x 6 tile of an image, d, gives 4 x 4
// outputs of a 3 x 3 filter g, or 2 x 2 of a 5 x 5 one:
//
//   y = Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A
//
// That takes 36 products in place of 144 or 100. Over channels and tiles, they are 36 matrix
// products. Both gradients are the adjoints of the same three transforms.

#include "passes/codegen/convolution.h"

namespace fleet::passes::winograd {
namespace {

using Values = CpuBuilder::Values;

constexpr int64_t kSide = 6;
/// Tiles that are transformed and multiplied together. Every height of a register tile divides it.
constexpr int64_t kBlock = 24;
constexpr int64_t kFewestChannels = 16;
constexpr int64_t kMostChannels = 128;
/// The gradient of an image of half floats is summed on the stack.
constexpr int64_t kLargestHalfImage = 256 << 10;

/// Polynomials are evaluated at 0, ±p, ±q and infinity. These round several times less than the
/// usual 1 and 2.
constexpr double kP = 0.625;
constexpr double kQ = 1.5;
constexpr std::array<double, kSide - 1> kNodes = {0, kP, -kP, kQ, -kQ};

using Matrix = SmallVector<SmallVector<double, kSide>, kSide>;

Matrix transposed(const Matrix &matrix) {
  Matrix result(matrix.front().size());
  for (const auto &row : matrix) {
    for (auto [column, entry] : llvm::zip_equal(result, row)) column.push_back(entry);
  }
  return result;
}

/// A: the values of a polynomial of `terms` coefficients at the points.
Matrix evaluation(int64_t terms) {
  Matrix matrix(kSide, SmallVector<double, kSide>(terms));
  for (const auto [point, node] : llvm::enumerate(kNodes)) {
    for (int64_t power = 0; power < terms; ++power) matrix[point][power] = std::pow(node, power);
  }
  matrix.back().back() = 1;
  return matrix;
}

/// G: the same, over the denominators of Lagrange's formula.
Matrix filterEvaluation(int64_t terms) {
  Matrix matrix = evaluation(terms);
  for (auto [row, node] : llvm::zip(matrix, kNodes)) {
    double denominator = 1;
    for (const double other : kNodes) denominator *= other == node ? 1 : node - other;
    for (double &entry : row) entry /= denominator;
  }
  return matrix;
}

/// Bᵀ: for each point, the coefficients of the polynomial that is zero at the others.
Matrix interpolation() {
  Matrix matrix(kSide, {1, 0, 0, 0, 0, 0});
  for (auto [point, row] : llvm::enumerate(matrix)) {
    for (const auto [other, node] : llvm::enumerate(kNodes)) {
      if (other == point) continue;
      for (int64_t power = kSide; power-- > 0;) {
        row[power] = (power > 0 ? row[power - 1] : 0) - node * row[power];
      }
    }
  }
  return matrix;
}

/// Multiplies vectors by constant matrices. The lines of a matrix for the points +x and -x differ
/// only in every other sign, so they share their even and their odd half.
class Transform {
 public:
  explicit Transform(TileBuilder &b) : b_(b) {}

  /// matrix × square × matrixᵀ, for a square in row-major order. `matrix` has a row for each point.
  Values toPoints(const Matrix &matrix, const Values &square) {
    return bothWays(square, matrix.front().size(), [&](const Values &x) {
      Values y(kSide);
      y.front() = dot(matrix.front(), x);
      y.back() = dot(matrix.back(), x);
      for (const int64_t plus : {1, 3}) {
        SmallVector<double> even;
        SmallVector<double> odd;
        for (const auto [first, second] : llvm::zip_equal(matrix[plus], matrix[plus + 1])) {
          even.push_back((first + second) / 2);
          odd.push_back((first - second) / 2);
        }
        const double scale = *llvm::find_if(llvm::reverse(odd), [](double c) { return c != 0; });
        for (double &entry : odd) entry /= scale;
        const Values halves = {dot(even, x), dot(odd, x)};
        y[plus] = dot({1, scale}, halves);
        y[plus + 1] = dot({1, -scale}, halves);
      }
      return y;
    });
  }

  /// The adjoint: matrixᵀ × square × matrix.
  Values fromPoints(const Matrix &matrix, const Values &square) {
    return bothWays(square, kSide, [&](Values x) {
      Matrix halves = transposed(matrix);
      for (const int64_t plus : {1, 3}) {
        const Values pair = {x[plus], x[plus + 1]};
        x[plus] = dot({1, 1}, pair);
        x[plus + 1] = dot({1, -1}, pair);
        for (auto &row : halves) {
          std::tie(row[plus], row[plus + 1]) =
              std::pair((row[plus] + row[plus + 1]) / 2, (row[plus] - row[plus + 1]) / 2);
        }
      }
      return Values(llvm::map_range(halves, [&](const auto &row) { return dot(row, x); }));
    });
  }

 private:
  /// Applies `line` to the square's columns, and then to the rows of that.
  static Values bothWays(Values square, size_t side, llvm::function_ref<Values(Values)> line) {
    for (int pass = 0; pass < 2; ++pass) {
      const size_t lines = square.size() / side;
      Values next;
      for (size_t column = 0; column < lines; ++column) {
        Values entries;
        for (size_t row = 0; row < side; ++row) entries.push_back(square[row * lines + column]);
        llvm::append_range(next, line(entries));
      }
      square = std::move(next);
    }
    return square;
  }

  Value dot(ArrayRef<double> factors, const Values &x) {
    const auto *one = llvm::find(factors, 1);
    Value sum = one == factors.end() ? Value() : x[one - factors.begin()];
    for (const auto [factor, term] : llvm::zip_equal(factors, x)) {
      if (factor == 0 || &factor == one) continue;
      const Value constant = b_.number(factor, term.getType());
      if (!sum) {
        sum = b_.make<arith::MulFOp>(constant, term);
      } else if (std::abs(factor) == 1) {
        sum = factor > 0 ? Value(b_.make<arith::AddFOp>(sum, term))
                         : b_.make<arith::SubFOp>(sum, term);
      } else {
        sum = b_.make<LLVM::FMulAddOp>(constant, term, sum);
      }
    }
    return sum;
  }

  TileBuilder &b_;
};

int64_t outputSide(const Geometry &g) { return kSide + 1 - g.windowRows; }

int64_t tilesAlong(const Geometry &g, int64_t outputs) {
  return llvm::divideCeilSigned(outputs, outputSide(g));
}

/// The images or the outputs, as tiles.
struct Tiling {
  Value base;
  int64_t height, width, channels;
  int64_t rowPadding, columnPadding;
  Matrix matrix;  ///< Takes a tile to the points.

  int64_t side() const { return std::ssize(matrix.front()); }
};

class Kernel {
 public:
  Kernel(TileBuilder &b, const Geometry &g)
      : b_(b),
        g_(g),
        tileRows_(tilesAlong(g, g.outHeight)),
        tileColumns_(tilesAlong(g, g.outWidth)),
        // An odd number of cache lines keeps the points of a tile out of each other's cache sets.
        slot_(llvm::alignTo(kBlock * std::max(g.channels, g.outputs), 32) + 16) {}

  Tiling images(unsigned buffer) {
    return {b_.buffer(buffer), g_.height,        g_.width,       g_.channels,
            g_.rowPadding,     g_.columnPadding, interpolation()};
  }

  Tiling outputs(unsigned buffer) {
    return {b_.buffer(buffer),         g_.outHeight, g_.outWidth, g_.outputs, 0, 0,
            evaluation(outputSide(g_))};
  }

  /// Takes tiles to the points, through the filter, and back.
  void convolve(const Tiling &from, const Tiling &to) {
    const Value filter = b_.buffer(1);
    // Each point's product goes to the slot before its own, which is still in the cache.
    const Value products = b_.allocate((kPoints + 1) * slot_);
    const Value values = b_.address(products, b_.integer(slot_), b_.getF32Type());
    b_.fillZeros(products, b_.integer(0), (kPoints + 1) * slot_);
    // Overlapping tiles add up in f32, whatever the result holds.
    const bool sumsApart = to.side() > outputSide(g_) && !g_.element.isF32();
    const Value sums = sumsApart ? b_.allocate(to.height * to.width * to.channels) : Value();
    forEachBlock([&](Value first, Value count) {
      readTiles(from, first, count, values);
      b_.forEach(0, kPoints, 1, [&](Value point) {
        b_.multiply(
            {.rows = kBlock,
             .columns = to.channels,
             .outerBegin = b_.integer(0),
             .outerEnd = b_.integer(1),
             .inner = from.channels,
             .scalars = {values, b_.mul(point, slot_), from.channels, 0, 1},
             .vectors = {filter, b_.mul(point, from.channels * to.channels), 0, 0, to.channels},
             .result = {products, b_.mul(point, slot_), to.channels},
             .accumulates = false});
      });
      writeTiles(to, first, count, products, sums);
    });
  }

  void gradFilter() {
    const Tiling inputs = images(0);
    const Tiling gradients = outputs(1);
    const Value result = b_.buffer(2);
    const Value left = b_.allocate(kPoints * slot_);
    const Value right = b_.allocate(kPoints * slot_);
    forEachBlock([&](Value first, Value count) {
      readTiles(inputs, first, count, left);
      readTiles(gradients, first, count, right);
      b_.forEach(0, kPoints, 1, [&](Value point) {
        b_.multiply({.rows = g_.channels,
                     .columns = g_.outputs,
                     .outerBegin = b_.integer(0),
                     .outerEnd = count,
                     .inner = 1,
                     .scalars = {left, b_.mul(point, slot_), 1, g_.channels},
                     .vectors = {right, b_.mul(point, slot_), 0, g_.outputs},
                     .result = {result, b_.mul(point, g_.channels * g_.outputs), g_.outputs},
                     .accumulates = true});
      });
    });
  }

 private:
  /// A row or a column of a tile.
  struct Line {
    Value offset;  ///< Always inside the image.
    Value exists;  ///< Null if it does in every tile.
  };

  struct Tile {
    Value image;
    Value number;  ///< Within its image.
    SmallVector<Line> rows, columns;
  };

  void forEachBlock(llvm::function_ref<void(Value first, Value count)> body) {
    const Value begin = b_.mul(b_.begin(), tileRows_ * tileColumns_);
    const Value end = b_.mul(b_.end(), tileRows_ * tileColumns_);
    b_.forEach(begin, end, kBlock, [&](Value first) {
      body(first, b_.clamp(b_.make<arith::SubIOp>(end, first), 0, kBlock));
    });
  }

  SmallVector<Line> linesOf(Value tile, int64_t tiles, int64_t side, int64_t size, int64_t padding,
                            int64_t stride) {
    const int64_t step = outputSide(g_);
    SmallVector<Line> lines;
    for (int64_t line = -padding; line < side - padding; ++line) {
      const Value position = b_.add(b_.mul(tile, step), line);
      if (line >= 0 && (tiles - 1) * step + line < size) {
        lines.push_back({b_.mul(position, stride)});
      } else {
        lines.push_back(
            {b_.mul(b_.clamp(position, 0, size - 1), stride), b_.isBelow(position, size)});
      }
    }
    return lines;
  }

  Tile locate(const Tiling &t, Value number) {
    const Value sample = b_.div(number, tileRows_ * tileColumns_);
    const Value inImage = b_.add(number, b_.mul(sample, -tileRows_ * tileColumns_));
    const Value row = b_.div(inImage, tileColumns_);
    const Value column = b_.add(inImage, b_.mul(row, -tileColumns_));
    return {b_.address(t.base, b_.mul(sample, t.height * t.width * t.channels), g_.element),
            inImage,
            linesOf(row, tileRows_, t.side(), t.height, t.rowPadding, t.width * t.channels),
            linesOf(column, tileColumns_, t.side(), t.width, t.columnPadding, t.channels)};
  }

  /// The type of `floats` with the images' elements.
  Type stored(Type floats) const {
    auto lanes = dyn_cast<mlir::VectorType>(floats);
    return lanes ? lanes.clone(g_.element) : g_.element;
  }

  void ifTileIs(const Tile &tile, int64_t number, llvm::function_ref<void()> body) {
    const mlir::OpBuilder::InsertionGuard guard(b_);
    b_.setInsertionPointToStart(
        b_.make<scf::IfOp>(b_.isBelow(b_.add(tile.number, -number), 1), false).thenBlock());
    body();
  }

  /// `value`, or zeros if the pixel is outside the image.
  Value ifInside(Value value, const Line &row, const Line &column) {
    const Value exists = row.exists && column.exists ? b_.both(row.exists, column.exists)
                                                     : (row.exists ? row.exists : column.exists);
    return exists ? b_.keepIf(exists, value) : value;
  }

  void readTiles(const Tiling &t, Value first, Value count, Value slots) {
    b_.forEach(b_.integer(0), count, 1, [&](Value index) {
      const Tile tile = locate(t, b_.add(first, index));
      b_.forEachVector(t.channels, [&](Value channel, Type type) {
        Values pixels;
        for (const Line &row : tile.rows) {
          const Value start = b_.address(tile.image, b_.add(row.offset, channel), g_.element);
          for (const Line &column : tile.columns) {
            const Value pixel =
                b_.convert(b_.load(start, column.offset, stored(type)), b_.getF32Type());
            pixels.push_back(ifInside(pixel, row, column));
          }
        }
        const Value own =
            b_.address(slots, b_.add(b_.mul(index, t.channels), channel), b_.getF32Type());
        for (const auto [point, value] :
             llvm::enumerate(Transform(b_).toPoints(t.matrix, pixels))) {
          b_.store(value, own, b_.integer(point * slot_));
        }
      });
    });
  }

  void writeTiles(const Tiling &t, Value first, Value count, Value slots, Value sums) {
    const bool overlap = t.side() > outputSide(g_);
    const int64_t imageSize = t.height * t.width * t.channels;
    const Type element = overlap ? b_.getF32Type() : g_.element;
    b_.forEach(b_.integer(0), count, 1, [&](Value index) {
      const Tile tile = locate(t, b_.add(first, index));
      const Value target = sums ? sums : tile.image;
      if (overlap) ifTileIs(tile, 0, [&] { b_.fillZeros(target, b_.integer(0), imageSize); });
      b_.forEachVector(t.channels, [&](Value channel, Type type) {
        const Value own =
            b_.address(slots, b_.add(b_.mul(index, t.channels), channel), b_.getF32Type());
        Values points;
        for (int64_t point = 0; point < kPoints; ++point) {
          points.push_back(b_.load(own, b_.integer(point * slot_), type));
        }
        Values pixels = Transform(b_).fromPoints(t.matrix, points);
        // Backwards, so that an output past the edge is overwritten by the one that belongs there.
        for (const Line &row : llvm::reverse(tile.rows)) {
          const Value start = b_.address(target, b_.add(row.offset, channel), element);
          for (const Line &column : llvm::reverse(tile.columns)) {
            Value value = pixels.pop_back_val();
            if (overlap) {
              const Value old = b_.load(start, column.offset, type);
              value = b_.combine(Reduction::Sum, old, ifInside(value, row, column));
            }
            b_.store(b_.convert(value, element), start, column.offset);
          }
        }
      });
      if (!sums) return;
      ifTileIs(tile, tileRows_ * tileColumns_ - 1, [&] {
        b_.forEachVector(imageSize, [&](Value at, Type type) {
          b_.store(b_.convert(b_.load(sums, at, type), g_.element), tile.image, at);
        });
      });
    });
  }

  TileBuilder &b_;
  const Geometry &g_;
  int64_t tileRows_, tileColumns_;
  int64_t slot_;  ///< The floats that a block has at one point.
};

/// Maps the `count` values of each pair of a channel and an output.
void forEachPair(TileBuilder &b, const Geometry &g, int64_t count,
                 llvm::function_ref<Values(const Values &)> map) {
  const int64_t pairs = g.channels * g.outputs;
  const Value input = b.buffer(0);
  const Value result = b.buffer(1);
  b.forEachVector(pairs, [&](Value at, Type type) {
    Values values;
    for (int64_t i = 0; i < count; ++i) values.push_back(b.load(input, b.add(at, i * pairs), type));
    for (const auto [i, value] : llvm::enumerate(map(values)))
      b.store(value, result, b.add(at, i * pairs));
  });
}

}  // namespace

bool covers(const Geometry &g) {
  if (g.windowRows != g.windowColumns || (g.windowRows != 3 && g.windowRows != 5) ||
      g.rowStride != 1 || g.columnStride != 1 ||
      std::min(g.channels, g.outputs) < kFewestChannels ||
      std::max(g.channels, g.outputs) > kMostChannels) {
    return false;
  }
  if (!g.element.isF32() && g.height * g.width * g.channels > kLargestHalfImage) return false;
  const int64_t products = tilesAlong(g, g.outHeight) * tilesAlong(g, g.outWidth) * kPoints;
  return 2 * products <= g.outHeight * g.outWidth * g.windowRows * g.windowColumns;
}

void transformFilter(TileBuilder &b, const Geometry &g) {
  forEachPair(b, g, g.windowRows * g.windowColumns, [&](const Values &window) {
    return Transform(b).toPoints(filterEvaluation(g.windowRows), window);
  });
}

void transformFilterGrad(TileBuilder &b, const Geometry &g) {
  forEachPair(b, g, kPoints, [&](const Values &points) {
    return Transform(b).fromPoints(filterEvaluation(g.windowRows), points);
  });
}

void forward(TileBuilder &b, const Geometry &g) {
  Kernel kernel(b, g);
  const Tiling from = kernel.images(0);
  kernel.convolve(from, kernel.outputs(2));
}

void gradInput(TileBuilder &b, const Geometry &g) {
  Kernel kernel(b, g);
  const Tiling from = kernel.outputs(0);
  kernel.convolve(from, kernel.images(2));
}

void gradFilter(TileBuilder &b, const Geometry &g) { Kernel(b, g).gradFilter(); }

}  // namespace fleet::passes::winograd
