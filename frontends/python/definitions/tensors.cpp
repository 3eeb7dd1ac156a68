// The layers of fleet/tensor_layers.h, and sizes.

#include "frontends/python/define.h"

namespace fleet::python {
namespace {

using V = const Variable &;
using Number = std::variant<std::int64_t, Size>;

/// A fixed size is an int in Python.
Number shown(const Size &size) { return size.is_fixed() ? Number(size.fixed()) : Number(size); }

std::vector<Number> shown(const SizeList &sizes) {
  std::vector<Number> all;
  all.reserve(sizes.size());
  for (const Size &size : sizes) all.push_back(shown(size));
  return all;
}

void defineSizes(nb::module_ &m) {
  nb::class_<Size> type(m, "Size");
  const auto computes = [&](const char *name, const char *mirrored, auto operation) {
    const auto apply = [operation](const Size &x, const Number &y, bool isMirrored) {
      const Size other = std::visit([](const auto &own) { return Size(own); }, y);
      return shown(isMirrored ? operation(other, x) : operation(x, other));
    };
    type.def(
        name, [apply](const Size &x, const Number &y) { return apply(x, y, false); },
        nb::is_operator());
    type.def(
        mirrored, [apply](const Size &x, const Number &y) { return apply(x, y, true); },
        nb::is_operator());
  };
  computes("__add__", "__radd__", std::plus());
  computes("__sub__", "__rsub__", std::minus());
  computes("__mul__", "__rmul__", std::multiplies());
  computes("__floordiv__", "__rfloordiv__", std::divides());
  type.def("__neg__", [](const Size &x) { return x * -1; })
      .def(
          "__eq__",
          [](const Size &x, nb::handle y) {
            return nb::isinstance<Size>(y) && x == nb::cast<Size>(y);
          },
          "other"_a.none())
      .def("__hash__", [](const Size &x) { return std::hash<std::string>()(to_string(x)); })
      .def("__repr__", [](const Size &x) { return to_string(x); });
  define(m, "sizes", +[](V x) { return shown(x.sizes()); }, {"x"});
  define(m, "known_sizes",
         +[](V x) {
           const Maybe<SizeList> known = layers::known_sizes(x);
           return known ? Maybe<std::vector<Number>>(shown(*known)) : std::nullopt;
         },
         {"x"});
  define(m, "size_value", layers::size_value, {"size"});
  define(m, "shape_of", layers::shape_of, {"x"});
}

void defineWindows(nb::module_ &m) {
  using List = const Shape &;
  define(m, "convolution",
         +[](V x, V filter, List strides, List before, List after, List dilations,
             std::int64_t groups, Where where) {
           return layers::convolution(x, filter, {strides, before, after, dilations, groups},
                                      where);
         },
         {"x", "weight", "stride", "padding", "padding_after", "dilation", "groups"});
  define(m, "transposed_convolution",
         +[](V x, V filter, List strides, List before, List after, List dilations,
             std::int64_t groups, List extra, Where where) {
           return layers::transposed_convolution(
               x, filter, {strides, before, after, dilations, groups}, extra, where);
         },
         {"x", "weight", "stride", "padding", "padding_after", "dilation", "groups",
          "output_padding"});
  define(m, "pool",
         +[](V x, layers::PoolType type, List window, List strides, List padding, bool ceil,
             bool exclusive, Where where) {
           return layers::pool(x, type, window, {strides, padding, ceil, exclusive}, where);
         },
         {"x", "type", "kernel_size", "stride", "padding", "ceil_mode", "exclusive"});
}

const Definitions kTensors("tensors", [](nb::module_ &m) {
  defineSizes(m);
  defineWindows(m);
  define(m, "open_data", layers::open_data, {"label", "shape", "dtype", "is_batched"});
  define(m, "full", layers::full, {"shape", "value", "dtype"});
  define(m, "iota", layers::iota, {"shape", "axis"});
  define(m, "constant", layers::constant, {"values"});
  define(m, "random_uniform", layers::random_uniform, {"shape"});
  define(m, "random_normal", layers::random_normal, {"shape"});
  define(m, "create_variable",
         +[](const Shape &shape, DType dtype, const Initializer &first,
             const Maybe<std::string> &name, Where where) {
           return layers::create_variable(shape, dtype, first, name.value_or(""), where);
         },
         {"shape", "dtype", "initializer", "label"});
  define(m, "assign", layers::assign, {"variable", "value"});
  define(m, "detach", layers::detach, {"x"});
  define(m, "by_mode", layers::by_mode, {"training", "testing"});
  define(m, "floor_divide", layers::floor_divide, {"x", "y"});
  define(m, "remainder", layers::remainder, {"x", "y"});
  define(m, "bitwise_and", layers::bitwise_and, {"x", "y"});
  define(m, "bitwise_or", layers::bitwise_or, {"x", "y"});
  define(m, "bitwise_xor", layers::bitwise_xor, {"x", "y"});
  define(m, "bitwise_not", layers::bitwise_not, {"x"});
  define(m, "reshape_to", layers::reshape_to, {"x", "shape"});
  define(m, "broadcast_to", layers::broadcast_to, {"x", "shape"});
  define(m, "broadcast_together", layers::broadcast_together, {"inputs"});
  define(m, "narrow", layers::narrow, {"x", "axis", "begin", "end"});
  define(m, "gather", layers::gather, {"x", "index", "axis", "bounds"});
  define(m, "gather_along", layers::gather_along, {"x", "index", "axis", "bounds"});
  define(m, "scatter", layers::scatter, {"x", "index", "values", "axis", "combine", "bounds"});
  define(m, "scatter_along", layers::scatter_along,
         {"x", "index", "values", "axis", "combine", "bounds"});
  define(m, "lookup", layers::lookup, {"weight", "ids", "sparse", "padding_idx"});
  define(m, "argsort", layers::argsort, {"x", "axis", "descending", "count"});
  define(m, "cumulate", layers::cumulate, {"x", "axis", "kind", "reverse"});
  define(m, "einsum", layers::einsum, {"equation", "operands"});
  define(m, "normalize_batch", layers::normalize_batch,
         {"x", "weight", "bias", "running_mean", "running_var", "momentum", "epsilon", "is_test"});
  define(m, "normalize_rows", layers::normalize_rows, {"x", "weight", "bias", "epsilon"});
  define(m, "attend", layers::attend,
         {"query", "key", "value", "mask", "causal", "dropout", "scale"});
});

}  // namespace
}  // namespace fleet::python
