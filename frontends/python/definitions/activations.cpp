#include "fleet/activation_layers.h"
#include "frontends/python/define.h"

namespace fleet::python {
namespace {

void defineActivations(nb::module_ &m) {
  using namespace layers;  // NOLINT(google-build-using-namespace)
  define(m, "celu", celu, {"x", "alpha"});
  define(m, "elu", elu, {"x", "alpha"});
  define(m, "gelu", gelu, {"x", "approximate"});
  define(m, "glu", glu, {"x", "axis"});
  define(m, "gumbel_softmax", gumbel_softmax, {"x", "temperature", "hard", "axis"});
  define(m, "hardshrink", hard_shrink, {"x", "threshold"});
  define(m, "hardsigmoid", hard_sigmoid, {"x", "slope", "offset"});
  define(m, "hardswish", hard_swish, {"x", "threshold", "scale", "offset"});
  define(m, "hardtanh", layers::clip, {"x", "min", "max"});
  define(m, "leaky_relu", leaky_relu, {"x", "negative_slope"});
  define(m, "log_sigmoid", log_sigmoid, {"x"});
  define(m, "maxout", maxout, {"x", "groups", "axis"});
  define(m, "mish", mish, {"x", "threshold"});
  define(m, "prelu", parametric_relu, {"x", "weight", "axis"});
  define(m, "relu", relu, {"x"});
  define(m, "rrelu", randomized_relu, {"x", "lower", "upper", "is_test"});
  define(m, "selu", selu, {"x", "scale", "alpha"});
  define(m, "sigmoid", sigmoid, {"x"});
  define(m, "softplus", softplus, {"x", "beta", "threshold"});
  define(m, "softshrink", soft_shrink, {"x", "threshold"});
  define(m, "softsign", softsign, {"x"});
  define(m, "swish", swish, {"x", "beta"});
  define(m, "tanh", layers::tanh, {"x"});
  define(m, "tanhshrink", tanh_shrink, {"x"});
  define(m, "thresholded_relu", thresholded_relu, {"x", "threshold"});
}

const Definitions kActivations("activations", defineActivations);

}  // namespace
}  // namespace fleet::python
