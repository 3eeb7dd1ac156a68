#include "fleet/gradients.h"

#include "frontends/python/define.h"

namespace fleet::python {
namespace {

using Names = std::vector<std::string>;

void defineGradients(nb::module_ &m) {
  define(m, "gradients",
         +[](const std::vector<Variable> &targets, const std::vector<Named> &inputs,
             const std::vector<Maybe<Variable>> &seeds, const Names &stopped,
             Where where) { return gradients(targets, inputs, {seeds, stopped}, where); },
         {"targets", "inputs", "target_gradients", "no_grad_set"});
  define(m, "append_backward", append_backward, {"loss", "parameter_list", "no_grad_set"});
  define(m, "loss_with_gradients", loss_with_gradients, {"params_grads"});
}

const Definitions kGradients("gradients", defineGradients);

}  // namespace
}  // namespace fleet::python
