// Hands Python the calls whose arguments fit no signature of a binding, and adds advice to the
// errors that an argument's declaration may have caused.
//
// nanobind has no hook for them. Wrapping its functions would hide them from the stubs and miss
// the constructors, so each keeps its identity and gets another entry point (PEP 590).

#include <span>
#include <unordered_map>

#include "frontends/api/graph.h"
#include "frontends/api/stated_sizes.h"
#include "frontends/python/define.h"

namespace fleet::python {
namespace {

struct Watched {
  vectorcallfunc enter;
  nb::handle handler;  ///< Lives as long as the process, like the function.
};

std::unordered_map<PyObject *, Watched> &watched() {
  static auto *all = new std::unordered_map<PyObject *, Watched>();
  return *all;
}

bool isMismatch(const nb::python_error &error, nb::handle function) {
  if (!error.matches(PyExc_TypeError)) return false;
  const auto start = nb::cast<std::string>(function.attr("__name__")) + "(): incompatible function";
  return std::string_view(nb::str(error.value()).c_str()).starts_with(start);
}

/// Empty unless `argument` is or lists a Variable whose batch may not be meant as one.
std::string adviceOn(nb::handle argument) {
  if (nb::isinstance<nb::list>(argument) || nb::isinstance<nb::tuple>(argument)) {
    for (const nb::handle item : argument) {
      if (!nb::isinstance<Variable>(item)) continue;
      if (std::string advice = adviceOn(item); !advice.empty()) return advice;
    }
  }
  if (!nb::isinstance<Variable>(argument) || !nb::inst_ready(argument)) return "";
  const auto &variable = nb::cast<const Variable &>(argument);
  const std::shared_ptr<frontend::Graph> graph = frontend::Access::graph(variable);
  ir::NameOp name = graph->findName(variable.name());
  return name ? frontend::adviceOnStatedSize(name.getValue(), graph->statedSizes) : "";
}

void addAdvice(const nb::python_error &error, std::span<PyObject *const> arguments) {
  if (!error.matches(PyExc_ValueError)) return;
  const std::string message = nb::str(error.value()).c_str();
  if (message.find("[batch") == std::string::npos || message.find("batched=") != std::string::npos)
    return;
  const Turn turn;
  for (PyObject *argument : arguments) {
    const std::string advice = adviceOn(argument);
    if (advice.empty()) continue;
    error.value().attr("args") = nb::make_tuple(std::string(message).append("; ").append(advice));
    return;
  }
}

PyObject *enterWatched(PyObject *function, PyObject *const *arguments, std::size_t countAndFlags,
                       PyObject *keywords) noexcept try {
  const Watched own = watched().at(function);
  PyObject *result = own.enter(function, arguments, countAndFlags, keywords);
  if (result != nullptr) return result;
  // nanobind has a flag of its own in the high bits.
  const auto count = static_cast<std::uint32_t>(countAndFlags);
  nb::python_error error;
  if (isMismatch(error, function))
    return PyObject_Vectorcall(own.handler.ptr(), arguments, count, keywords);
  addAdvice(error, {arguments, count + (keywords != nullptr ? nb::len(keywords) : 0)});
  error.restore();
  return nullptr;
} catch (const std::exception &error) {
  PyErr_SetString(PyExc_TypeError, error.what());
  return nullptr;
}

void watch(nb::handle function, nb::handle handler) {
  if (!nb::hasattr(function, "__nb_signature__")) throw nb::type_error("this is no binding");
  auto &enter = *reinterpret_cast<vectorcallfunc *>(reinterpret_cast<char *>(function.ptr()) +
                                                    Py_TYPE(function.ptr())->tp_vectorcall_offset);
  watched().try_emplace(function.inc_ref().ptr(), Watched{enter, handler.inc_ref()});
  enter = enterWatched;
}

void defineArguments(nb::module_ &m) {
  m.def("watch", watch, "function"_a, "handler"_a,
        "From now on, `handler` takes the calls of `function` that fit none of its signatures.");
}

const Definitions kArguments("arguments", defineArguments);

}  // namespace
}  // namespace fleet::python
