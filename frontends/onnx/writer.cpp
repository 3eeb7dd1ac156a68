#include "frontends/onnx/writer.h"

#include "runtime/base/fail.h"

namespace fleet::frontend {

int onnxTypeOf(DType dtype) {
  using onnx::TensorProto;
  constexpr std::array kTypes = {TensorProto::FLOAT, TensorProto::INT32,    TensorProto::INT64,
                                 TensorProto::BOOL,  TensorProto::BFLOAT16, TensorProto::FLOAT16,
                                 TensorProto::UINT8};
  return kTypes.at(static_cast<size_t>(dtype));
}

std::string OnnxWriter::node(const std::string &type, const Names &operands, Settings settings,
                             Names results) {
  onnx::NodeProto &made = *graph_->add_node();
  made.set_op_type(type);
  if (type == "LabelEncoder") made.set_domain("ai.onnx.ml");
  if (results.empty()) results.push_back(newName());
  used_.insert(operands.begin(), operands.end());
  made.mutable_input()->Add(operands.begin(), operands.end());
  made.mutable_output()->Add(results.begin(), results.end());
  for (auto &[name, setting] : settings) {
    onnx::AttributeProto &attribute = *made.add_attribute();
    attribute.set_name(name);
    if (const auto *integer = std::get_if<int64_t>(&setting)) {
      attribute.set_type(onnx::AttributeProto::INT);
      attribute.set_i(*integer);
    } else if (const auto *number = std::get_if<float>(&setting)) {
      attribute.set_type(onnx::AttributeProto::FLOAT);
      attribute.set_f(*number);
    } else if (const auto *text = std::get_if<std::string>(&setting)) {
      attribute.set_type(onnx::AttributeProto::STRING);
      attribute.set_s(*text);
    } else if (const auto *list = std::get_if<Shape>(&setting)) {
      attribute.set_type(onnx::AttributeProto::INTS);
      attribute.mutable_ints()->Add(list->begin(), list->end());
    } else {
      attribute.set_type(onnx::AttributeProto::GRAPH);
      *attribute.mutable_g() = std::get<onnx::GraphProto>(std::move(setting));
    }
  }
  return results[0];
}

std::string OnnxWriter::tensor(const Tensor &values, const std::string &name) {
  onnx::TensorProto &made = *top_.add_initializer();
  made.set_name(name.empty() ? newName() : name);
  made.set_data_type(onnxTypeOf(values.dtype()));
  made.mutable_dims()->Add(values.shape().begin(), values.shape().end());
  made.set_raw_data(values.bytes().data(), values.bytes().size());
  return made.name();
}

std::string OnnxWriter::scalar(double value, DType dtype) {
  const auto as = [&]<typename T>(T element) {
    return tensor(Tensor({}, std::vector<T>{element}));
  };
  if (widened(dtype) != dtype)
    return node("Cast", {scalar(value, widened(dtype))}, {{"to", int64_t{onnxTypeOf(dtype)}}});
  if (dtype == DType::Float32) return as(static_cast<float>(value));
  if (dtype == DType::Bool) return as(value != 0);
  return dtype == DType::Int32 ? as(static_cast<int32_t>(value)) : as(static_cast<int64_t>(value));
}

std::string OnnxWriter::valueOf(Dim dim) {
  if (const Derived *derived = Extent::derivationOf(dim)) {
    const std::string first = sizes(derived->first);
    if (derived->divisor == 0) return node("Min", {first, sizes(derived->second)});
    return node("Div", {first, integers({derived->divisor})});
  }
  const auto known = dims_.find(dim == Dim::GlobalBatch ? Dim::Batch : dim);
  if (known == dims_.end())
    fail("the fetches depend on {}, which none of the feeds has", Extent(dim).str());
  return known->second;
}

std::string OnnxWriter::sizes(ArrayRef<Extent> extents) {
  Shape constants;
  for (const Extent &extent : extents) constants.push_back(extent.constant());
  std::string total = integers(constants);
  for (const auto [index, extent] : llvm::enumerate(extents)) {
    for (const auto &[dims, factor] : extent.terms()) {
      if (dims.empty() || llvm::is_contained(dims, Dim::BatchOffset)) continue;
      Shape factors(extents.size());
      factors[index] = factor;
      std::string term = integers(factors);
      for (const Dim dim : dims) term = node("Mul", {term, valueOf(dim)});
      total = node("Add", {total, term});
    }
  }
  return total;
}

std::string OnnxWriter::reshape(const std::string &x, ArrayRef<Extent> shape) {
  // A constant shape is what accelerators' compilers like best.
  Extents stated(shape);
  const auto isDynamic = [](const Extent &extent) { return !extent.isStatic(); };
  if (llvm::count_if(stated, isDynamic) == 1) *llvm::find_if(stated, isDynamic) = -1;
  return node("Reshape", {x, sizes(stated)});
}

std::string OnnxWriter::count(const Extent &extent) {
  return node("Range", {scalar(0, DType::Int64), size(extent), scalar(1, DType::Int64)});
}

std::string OnnxWriter::align(const std::string &x, ArrayRef<int64_t> dims, size_t rank) {
  const SmallVector<int64_t> added = otherDims(dims, rank);
  return added.empty() ? x : node("Unsqueeze", {x, integers({added.begin(), added.end()})});
}

void OnnxWriter::declare(onnx::ValueInfoProto &info, const std::string &name, Type type) {
  info.set_name(name);
  onnx::TypeProto::Tensor &tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(onnxTypeOf(dtypeOf(type)));
  onnx::TensorShapeProto &shape = *tensor.mutable_shape();
  for (const Extent &size : shapeOf(type))
    size.isStatic() ? shape.add_dim()->set_dim_value(size.constant())
                    : shape.add_dim()->set_dim_param(size.str());
}

void OnnxWriter::addInput(FeedOp feed) {
  const std::string &name = (*this)[feed] = feed.getLabel().str();
  declare(*top_.add_input(), name, feed.getType());
  for (const auto [index, size] : llvm::enumerate(shapeOf(feed))) {
    if (size.isStatic()) continue;
    const auto axis = static_cast<int64_t>(index);
    std::string &known = dims_[size.terms().begin()->first.front()];
    if (known.empty()) known = node("Shape", {name}, {{"start", axis}, {"end", axis + 1}});
  }
}

void OnnxWriter::addOutput(const std::string &name, const std::string &source, Type type) {
  if (name != source) node("Identity", {source}, {}, {name});
  used_.insert(name);
  declare(*graph_->add_output(), name, type);
}

void OnnxWriter::dropUnusedTensors() {
  auto &tensors = *top_.mutable_initializer();
  const auto isUnused = [&](const onnx::TensorProto &each) { return !used_.contains(each.name()); };
  tensors.erase(llvm::remove_if(tensors, isUnused), tensors.end());
}

onnx::GraphProto OnnxWriter::nested(const std::vector<std::pair<std::string, Type>> &inputs,
                                    llvm::function_ref<void()> fill) {
  onnx::GraphProto inner;
  inner.set_name(newName());
  for (const auto &[name, type] : inputs) declare(*inner.add_input(), name, type);
  onnx::GraphProto *outer = std::exchange(graph_, &inner);
  fill();
  graph_ = outer;
  return inner;
}

}  // namespace fleet::frontend
