#pragma once

#include <onnx/onnx_pb.h>

#include <set>
#include <variant>

#include "frontends/api/graph.h"

namespace fleet::frontend {

/// Adds nodes to an ONNX graph, and knows the names that the program's values have there.
class OnnxWriter {
 public:
  using Names = std::vector<std::string>;
  using Setting = std::variant<int64_t, float, std::string, Shape, onnx::GraphProto>;
  using Settings = std::vector<std::pair<const char *, Setting>>;

  OnnxWriter(onnx::GraphProto &graph, int opset) : top_(graph), graph_(&graph), opset_(opset) {}

  [[nodiscard]] int opset() const { return opset_; }

  /// Returns the name of the first result, unless `results` has names to give them.
  std::string node(const std::string &type, const Names &operands, Settings settings = {},
                   Names results = {});
  /// Names the node that was added last, for the errors of a runtime.
  void describeLast(const std::string &description) {
    graph_->mutable_node()->rbegin()->set_name(description + " " + newName());
  }
  std::string newName() { return "%" + std::to_string(count_++); }

  /// An initializer, under a new name if `name` is empty.
  std::string tensor(const Tensor &values, const std::string &name = {});
  std::string scalar(double value, DType dtype);
  std::string integers(const Shape &values) { return tensor(Tensor({std::ssize(values)}, values)); }
  /// An int64 vector of the extents' values.
  std::string sizes(ArrayRef<Extent> extents);
  /// An int64 scalar.
  std::string size(const Extent &extent) { return node("Squeeze", {sizes(extent)}); }
  std::string reshape(const std::string &x, ArrayRef<Extent> shape);
  /// 0, 1, 2, ...
  std::string count(const Extent &extent);
  /// Dimension `i` of `x` becomes `dims[i]`, and the others have size 1.
  std::string align(const std::string &x, ArrayRef<int64_t> dims, size_t rank);

  /// The first feed that has a dynamic dimension gives its size.
  void addInput(FeedOp feed);
  /// Declares a result of the graph that is being written.
  void addOutput(const std::string &name, const std::string &source, Type type);
  void addOutput(const std::string &name, Value value) {
    addOutput(name, (*this)[value], value.getType());
  }
  /// The graph of the nodes that `fill` adds, with these inputs.
  onnx::GraphProto nested(const std::vector<std::pair<std::string, Type>> &inputs,
                          llvm::function_ref<void()> fill);

  /// ONNX Runtime would warn of each.
  void dropUnusedTensors();

  std::string &operator[](Value value) { return names_[value.getAsOpaquePointer()]; }

 private:
  /// A vector of one element.
  std::string valueOf(Dim dim);

  static void declare(onnx::ValueInfoProto &info, const std::string &name, Type type);

  onnx::GraphProto &top_;
  onnx::GraphProto *graph_;
  int opset_;
  int count_ = 0;
  std::set<std::string> used_;
  std::map<Dim, std::string> dims_;
  std::map<void *, std::string> names_;
};

/// On the read of a table whose ids come and go: the id of each of its rows.
constexpr llvm::StringLiteral kOnnxIdsAttr = "ids";

[[nodiscard]] int onnxTypeOf(DType dtype);

/// Writes the ops of a block, in which every variable has been given its name. Returns the names of
/// those that ONNX cannot express.
[[nodiscard]] std::set<std::string> writeOps(OnnxWriter &writer, Block &block);
/// The oldest opset that has all that the program needs, since more runtimes know the older.
[[nodiscard]] int opsetFor(ModuleOp program);
/// Whether an op is written whole, rather than by its decomposition.
[[nodiscard]] bool isWrittenWhole(Operation *op);

}  // namespace fleet::frontend
