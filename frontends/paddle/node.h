#pragma once

// One of Paddle's ops while it becomes layers.

#include <set>

#include "fleet/composite_layers.h"
#include "fleet/paddle.h"
#include "frontends/paddle/counters.h"
#include "frontends/paddle/files/model_files.h"

namespace fleet::paddle {

/// A few integers that follow from the shapes alone, as Paddle 2 passes them between ops.
struct Sizes {
  Extents values;
  bool isScalar = false;
};

/// One integer of an op's input or attribute.
struct Position {
  Linear form;
  Variable value;  ///< An int64 scalar.
};

/// A list of tensors. A loop that changes it needs them as one `stack`, which takes the place of
/// the `items`.
struct TensorArray {
  std::vector<Variable> items;
  std::optional<Variable> stack;
  /// How many of the stack's rows are in use, as an int64 scalar. Without it, all are.
  std::optional<Variable> count;
  std::vector<Linear> ends;  ///< The position after each write of the loop's body.
};

/// A `range` whose length depends on the data. Only that length and single elements can be used.
struct OpenRange {
  Variable first, count;
  int64_t step = 1;
};

/// A single number whose place zeros of another shape can take.
enum class Filler : std::uint8_t {
  None,
  Zero,     ///< The model's own.
  NoValue,  ///< What exporters give to a variable that has no value yet.
};

/// What one of Paddle's names stands for.
struct Known {
  /// The value in the program. For a parameter or for `sizes`, it is made when first needed.
  std::optional<Variable> variable;
  std::optional<Sizes> sizes;
  /// The mask of a tensor with a LoD: bool [batch, length]. The tensor has a row for each position
  /// of the mask.
  std::optional<Variable> mask;
  std::optional<TensorArray> array;
  std::optional<OpenRange> range;
  Filler filler = Filler::None;
};

/// What the ops of one model share.
struct Import {
  std::string file;
  const PaddleOptions &options;
  std::map<std::string, const VarDesc *> declared;
  std::map<std::string, Known> known;
  std::set<std::string> fixed;  ///< The parameters that are not trained.
  PaddleModel model;
  ProgramDesc program;
  /// The loops around the op that is being converted. Their bodies can keep no state of their own.
  int loops = 0;
  int bodies = 0;  ///< How many bodies have been converted within loops.
};

/// Paddle 2 has no op that makes an array, so one that is only declared is empty.
[[nodiscard]] Known knownAs(const Import &whole, const std::string &name);

/// One of Paddle's ops, with access to its attributes, inputs and outputs. Every method refuses
/// what does not fit, and gives the op's number as the error's line.
class Node {
 public:
  Node(Import &whole, const OpDesc &op);

  template <typename... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args &&...args) const {
    layer.refuse(format, std::forward<Args>(args)...);
  }

  //===-- Attributes: each has a fallback, since older programs lack the later ones ---------===//

  [[nodiscard]] const OpDesc::Attribute &attribute(StringRef name) const;
  [[nodiscard]] int64_t integer(StringRef name, int64_t fallback) const;
  [[nodiscard]] int axis(StringRef name = "axis", int fallback = -1) const;
  [[nodiscard]] bool flag(StringRef name, bool fallback = false) const {
    return integer(name, fallback) != 0;
  }
  [[nodiscard]] double number(StringRef name, double fallback) const;
  [[nodiscard]] std::string text(StringRef name, StringRef fallback = "") const;
  [[nodiscard]] Shape integers(StringRef name) const;
  [[nodiscard]] std::vector<int> axes(StringRef name) const;
  [[nodiscard]] std::vector<double> numbers(StringRef name) const;
  /// The element type in an attribute. Paddle's -1 also gives `fallback`.
  [[nodiscard]] DType dtype(StringRef name, DType fallback) const;
  /// The integers in the first of `slots` that has any, or else in the attribute.
  [[nodiscard]] Extents extents(StringRef name, ArrayRef<StringRef> slots) const;
  /// The integers that extents() finds. Refuses any that depends on the batch or on a length.
  [[nodiscard]] Shape constants(StringRef name, ArrayRef<StringRef> slots) const;
  /// The same integers, which may depend on the data.
  std::vector<Position> positions(StringRef name, ArrayRef<StringRef> slots);
  /// Whether extents() can take these inputs.
  [[nodiscard]] bool followFromShapes(ArrayRef<StringRef> slots) const;
  /// Refuses inputs that would change what the op means.
  void forbid(ArrayRef<StringRef> slots) const;
  /// Marks attributes and inputs that cannot change this op's results.
  void ignore(ArrayRef<StringRef> names) const;
  /// Refuses an attribute or an input that is set, and that has been neither read nor ignored.
  void requireAllRead() const;
  /// An axis of X. Refuses the axis of the rows of a tensor with a LoD, since they have padding
  /// between them.
  int withinRows(int axis);
  /// The same for the op's own axis.
  int axisWithinRows(int fallback = -1) { return withinRows(axis("axis", fallback)); }
  /// The float32 or int64 tensor whose shape and elements the attributes state.
  [[nodiscard]] Tensor statedValues() const;

  //===-- Inputs and outputs ----------------------------------------------------------------===//

  [[nodiscard]] std::vector<std::string> inputs(StringRef slot) const;
  [[nodiscard]] std::string input(StringRef slot, size_t index = 0) const;
  [[nodiscard]] bool has(StringRef slot) const { return !inputs(slot).empty(); }
  /// An input as sizes. Returns nothing unless the input follows from the shapes alone.
  [[nodiscard]] std::optional<Sizes> sizes(StringRef slot = "X", size_t index = 0) const;
  Variable in(StringRef slot = "X", size_t index = 0) { return named(input(slot, index)); }
  Variable named(const std::string &name);
  std::optional<Variable> optional(StringRef slot) {
    return has(slot) ? std::optional(in(slot)) : std::nullopt;
  }
  std::vector<Variable> all(StringRef slot = "X");
  Expr value(StringRef slot = "X") { return layer.use(in(slot)); }
  Expr floats(StringRef slot = "X") { return layer.floats(in(slot)); }
  /// An input that, if it has a LoD, holds `filler` in its rows of padding. An op that is singular
  /// or refused at the padding's values would otherwise fail there, or have a gradient of NaN.
  Variable filled(StringRef slot, double filler);
  /// For each row of an input, whether it holds data rather than padding.
  Expr presentRows(StringRef slot = "X");
  [[nodiscard]] bool hasLod(StringRef slot = "X") const;
  Operand operand(StringRef slot) { return {in(slot), where}; }
  /// An input that must be a parameter with `rank` dimensions, for a layer to make: its shape, and
  /// its name.
  [[nodiscard]] std::pair<Shape, ParamAttr> parameter(StringRef slot, size_t rank) const;
  /// An input with a LoD, as [batch, length, features], and its mask.
  std::pair<Variable, Variable> sequences(StringRef slot = "X");

  /// Sets a result. The result has the LoD of the inputs, unless the converter has read them with
  /// sequences().
  void out(const Variable &result, StringRef slot = "Out", size_t index = 0);
  void out(Value result, StringRef slot = "Out") { out(layer.lend(result), slot); }
  void out(const Sizes &result, StringRef slot = "Out");
  void outSequences(const Variable &result, const Variable &mask, StringRef slot = "Out");
  /// Makes Out stand for whatever `name` does.
  void outAlias(const std::string &name);
  [[nodiscard]] std::vector<std::string> outputs(StringRef slot) const;
  [[nodiscard]] std::string output(StringRef slot, size_t index = 0) const;

  /// `x` in a shape that may hold a 0 and a -1, as for `layers::reshape`.
  Expr reshaped(const Expr &x, Extents shape);
  /// A buffer with these values.
  Expr table(const std::string &name, const Tensor &values);

  Import &whole;
  const OpDesc &op;
  const Where where;
  Layer layer;
  Builder &b = layer.b;

 private:
  Variable materialize(const std::string &name);

  std::optional<Variable> mask_;  ///< The mask of the inputs that have been used row by row.
  /// The attributes and inputs that have been read or ignored.
  mutable std::set<std::string, std::less<>> read_;
};

using Converter = std::function<void(Node &)>;
using Converters = std::map<std::string, Converter, std::less<>>;

/// Adds the layers of any op but a feed or a fetch to the block that is open.
void convertOp(Import &whole, const OpDesc &op);
/// The tensors of an array, along a new first dimension.
Variable stackOf(Node &n, const TensorArray &array);
/// Converts a slice of an array or of an open range. Returns false if the input is neither.
bool sliceList(Node &n);

void addArithmetic(Converters &converters);
void addArrays(Converters &converters);
void addBoxes(Converters &converters);
void addControl(Converters &converters);
void addCrf(Converters &converters);
void addElementwise(Converters &converters);
void addImages(Converters &converters);
void addIndexing(Converters &converters);
void addSequences(Converters &converters);
void addShapes(Converters &converters);

}  // namespace fleet::paddle
