#include "fleet/control_layers.h"
#include "frontends/python/define.h"

namespace fleet::python {
namespace {

using Variables = std::vector<Variable>;

/// `function` takes a list of the inputs, and a list of the results to fill.
Variables callPython(const std::string &name, const nb::callable &function, const Variables &inputs,
                     const Variables &like, Where where) {
  const auto call = [own = std::make_shared<nb::callable>(function)](
                        const std::vector<Tensor> &given, const std::vector<Tensor> &results) {
    const nb::gil_scoped_acquire acquire;
    const auto arraysOf = [](const std::vector<Tensor> &tensors) {
      nb::list arrays;
      for (const Tensor &tensor : tensors)
        arrays.append(nb::cast(toArray(tensor), nb::rv_policy::reference));
      return arrays;
    };
    (*own)(arraysOf(given), arraysOf(results));
  };
  return layers::host_call(name, call, inputs, like, where);
}

void defineControl(nb::module_ &m) {
  define(m, "cond", layers::cond_all, {"pred", "true_fn", "false_fn"});
  define(m, "while_loop", layers::while_loop, {"cond", "body", "loop_vars"});
  define(m, "custom_gradient", layers::custom_gradient, {"results", "inputs", "backward_fn"});
  define(m, "py_func", callPython, {"name", "func", "x", "out"});
  define(
      m, "Print",
      +[](const Variable &x, const std::string &message, std::int64_t times, std::int64_t elements,
          bool name, bool type, bool shape, bool forward, bool backward, Where where) {
        return layers::print(x, {message, times, elements, name, type, shape, forward, backward},
                             where);
      },
      {"input", "message", "first_n", "summarize", "print_tensor_name", "print_tensor_type",
       "print_tensor_shape", "forward", "backward"});
}

const Definitions kControl("control", defineControl);

}  // namespace
}  // namespace fleet::python
