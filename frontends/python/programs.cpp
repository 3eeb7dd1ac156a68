// Programs and their variables.

#include <fmt/format.h>

#include "frontends/api/feeds.h"
#include "frontends/api/stated_sizes.h"
#include "frontends/python/parameters.h"

namespace fleet::python {
namespace {

struct DefaultPrograms {
  Program main;
  Maybe<Program> startup;
  Maybe<ProgramGuard> guard;
};

/// That of `fleet.seed`, for the programs that are made after it.
Maybe<std::uint64_t> defaultSeed;

/// A function of `fleet._methods`, which maps Paddle's names and rules onto the layers.
nb::object inPython(const char *function) {
  return nb::module_::import_("fleet._methods").attr(function);
}

using ShapeTuple = nb::typed<nb::tuple, int, nb::ellipsis>;

ShapeTuple statedShapeOf(const Variable &x) {
  nb::list shape;
  const SizeList sizes = x.sizes();
  for (const std::int64_t number : frontend::statedShape(x)) {
    const Size &size = sizes[shape.size()];
    const bool isPlain = size.is_fixed() || number == -1;
    shape.append(
        isPlain ? nb::cast(number)
                : nb::module_::import_("fleet._stated_size").attr("StatedSize")(number, size, x));
  }
  return nb::tuple(shape);
}

/// The package's own code must hold for any batch, and so sees -1 for a stated one too.
ShapeTuple shapeForCaller(const Variable &x) {
  const nb::handle globals(PyEval_GetGlobals());
  const nb::str caller = globals ? nb::str(globals.attr("get")("__name__")) : nb::str("");
  if (std::string_view(caller.c_str()).starts_with("fleet.")) return nb::tuple(nb::cast(x.shape()));
  return statedShapeOf(x);
}

void bindOperators(nb::class_<Variable> &variable) {
  using Result = nb::typed<nb::object, Variable>;
  const auto binary = [&](const std::string &name, bool isReflected) {
    variable.def(((isReflected ? "__r" : "__") + name + "__").c_str(),
                 [=](nb::handle x, nb::handle y) -> Result {
                   return inPython("operate")(name, x, y, isReflected);
                 },
                 "other"_a.none());
  };
  for (const char *name : {"eq", "ne", "lt", "le", "gt", "ge"}) binary(name, false);
  for (const char *name :
       {"add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"}) {
    binary(name, false);
    binary(name, true);
  }
  for (const auto &[name, function] :
       {std::pair("__neg__", "negate"), {"__invert__", "invert"}, {"__abs__", "magnitude"}})
    variable.def(name, [function](nb::handle x) -> Result { return inPython(function)(x); });
  variable
      .def(
          "__getitem__",
          [](nb::handle x, nb::handle index) -> Result { return inPython("get_item")(x, index); },
          "index"_a.none())
      .def(
          "__setitem__",
          [](nb::handle x, nb::handle index, nb::handle values) {
            inPython("set_item")(x, index, values);
          },
          "index"_a.none(), "values"_a)
      .def("__iter__",
           [](nb::handle x) {
             return nb::borrow<nb::typed<nb::iterator, Variable>>(inPython("iterate")(x));
           })
      .def("__hash__", [](const Variable &x) { return std::hash<std::string>()(x.name()); })
      .def("__bool__", [](const Variable &) -> bool {
        throw nb::type_error("a Variable has no value until it is fetched; use cond or where");
      });
}

void bindVariable(nb::module_ &m) {
  const nb::call_guard<Turn> turn;
  nb::class_<Variable> variable(m, "Variable", nb::dynamic_attr(), nb::is_weak_referenceable());
  variable.attr("__array_ufunc__") = nb::none();  // Or NumPy would make an array of Variables.
  variable.def_prop_ro("name", &Variable::name)
      .def_prop_ro("shape", shapeForCaller)
      .def_prop_ro("_stated_shape", statedShapeOf)
      .def_prop_ro("dtype", &Variable::dtype)
      .def_prop_rw(
          "stop_gradient",
          [](const Variable &x) {
            ir::NameOp name = frontend::Access::graph(x)->findName(x.name());
            return name && name.getStopGradient();
          },
          &Variable::set_stop_gradient, turn)
      .def("set_error_clip", &Variable::set_error_clip, "min"_a, "max"_a, turn)
      .def_prop_ro("ndim", [](const Variable &x) { return x.shape().size(); })
      .def("_is_stored",
           [](const Variable &x) {
             return frontend::Access::graph(x)->source().lookupSymbol<ir::VarOp>(x.name()) !=
                    nullptr;
           })
      .def("_become", [](Variable &x, const Variable &other) { x = other; })
      .def("__getattr__",
           [](nb::handle x, nb::handle name) {
             return nb::borrow<nb::any>(inPython("attribute")(x, name));
           })
      .def("__repr__", [](const Variable &x) {
        return "Variable(" + x.name() + ", " + std::string(to_string(x.dtype())) + " " +
               to_string(x.shape()) + ")";
      });
  bindOperators(variable);
}

}  // namespace

Feed toFeed(const nb::dict &feed, const Program &program) {
  const std::shared_ptr<frontend::Graph> &graph = frontend::Access::state(program).graph;
  Feed tensors;
  for (const auto [key, value] : feed) {
    if (!nb::isinstance<nb::str>(key))
      throw nb::type_error("a feed's keys are the names of inputs");
    const auto name = nb::cast<std::string>(key);
    ir::FeedOp input = graph ? frontend::findFeed(*graph, name) : nullptr;
    if (!input) throw Error("the program has no input '" + name + "'");
    const Shape shape = frontend::declaredShapeOf(input);
    const DType dtype = frontend::dtypeOf(input.getType());
    const auto arrays = [] { return nb::module_::import_("fleet._arrays"); };
    const std::string lengths = name + frontend::kLengthsSuffix;
    if (shape.size() > 1 && shape[1] == -1 && !input.getRagged() &&
        !feed.contains(lengths.c_str()) && frontend::findFeed(*graph, lengths)) {
      const nb::object padded = arrays().attr("as_padded")(value, dtype, shape, name);
      tensors.emplace(name, toTensor(padded[0], dtype, {}, name));
      tensors.emplace(lengths, toTensor(padded[1], DType::Int64, {}, lengths));
    } else if (input->hasAttr(frontend::kLodAttr)) {
      tensors.emplace(
          name, toTensor(arrays().attr("as_single_rows")(value, shape, name), dtype, shape, name));
    } else {
      tensors.emplace(name, toTensor(value, dtype, shape, name, input.getRagged()));
    }
  }
  return tensors;
}

void requireStartupOf(const Variable &loss, const Maybe<Program> &startup) {
  if (startup &&
      !llvm::is_contained(frontend::Access::state(*startup).starts, frontend::Access::graph(loss)))
    throw Error("startup_program is not the one under which the loss was made");
}

void bindPrograms(nb::module_ &m) {
  bindVariable(m);
  bindParameters(m);
  nb::class_<Program>(m, "Program")
      .def("__init__",
           [](Program *self) {
             new (self) Program();
             if (defaultSeed) self->set_random_seed(*defaultSeed);
           })
      .def_static("load", &Program::load, "file"_a, "startup"_a)
      .def("save", &Program::save, "file"_a, nb::call_guard<Turn>())
      .def("clone", &Program::clone, "for_test"_a = false)
      .def_prop_rw("random_seed", &Program::random_seed, &Program::set_random_seed)
      .def("set_loss_count", &Program::set_loss_count, "count"_a, nb::call_guard<Turn>())
      .def(
          "add_measure",
          [](const Program &self, const std::string &name, const std::string &kind,
             const std::vector<Variable> &from) { self.add_measure({name, kind, from}); },
          "name"_a, "kind"_a, "variables"_a, nb::call_guard<Turn>())
      .def("set_output", &Program::set_output, "output"_a, nb::call_guard<Turn>())
      .def(
          "set_reader",
          [](const Program &self, const std::string &format, std::int64_t length, std::int64_t cut,
             std::int64_t vocabulary,
             std::int64_t tokens) { self.set_reader(format, {length, cut, vocabulary, tokens}); },
          "format"_a, nb::kw_only(), "seq_len"_a = 0, "max_length"_a = 0, "vocab_size"_a = 0,
          "batch_tokens"_a = 0, nb::call_guard<Turn>())
      .def("freeze", &Program::freeze, "prefix"_a, nb::call_guard<Turn>())
      .def("var", &Program::var, "name"_a)
      .def(
          "__eq__",
          [](const Program &self, const Program &other) {
            const frontend::ProgramState &own = frontend::Access::state(self);
            const frontend::ProgramState &others = frontend::Access::state(other);
            return &own == &others || (own.graph && own.graph == others.graph);
          },
          nb::is_operator())
      // A program gets its graph only when it is first used, and its hash must not change then.
      .def("__hash__", [](const Program & /*self*/) { return 0; })
      .def("__getattr__",
           [](const Program &self, const std::string &name) {
             return nb::borrow<nb::any>(
                 nb::module_::import_("fleet.static._program").attr("attribute")(self, name));
           })
      .def("all_parameters", parametersOf)
      .def(
          "to_string",
          [](const Program &self, bool /*throws*/, bool details) {
            return self.to_string(details);
          },
          "throw_on_error"_a = true, "with_details"_a = false,
          "With details, each op has the line that made it. An error is always raised.")
      .def("__str__", [](const Program &self) { return self.to_string(); });
  nb::class_<DefaultPrograms>(m, "program_guard")
      .def(nb::init<Program, Maybe<Program>>(), "main_program"_a, "startup_program"_a = nb::none())
      .def("__enter__",
           [](DefaultPrograms &self) {
             self.guard.emplace(self.main, self.startup.value_or(default_startup_program()));
           })
      .def("__exit__", [](DefaultPrograms &self, const nb::args &) { self.guard.reset(); });
  m.def(
      "note_stated_size",
      [](const Variable &input, std::int64_t size) {
        frontend::Access::graph(input)->statedSizes[input.name()] = size;
      },
      "input"_a, "size"_a, nb::call_guard<Turn>());
  m.def(
      "note_batch_as_number",
      [](const Variable &owner) {
        frontend::Graph &graph = *frontend::Access::graph(owner);
        graph.idleBatchAsNumber = fmt::format("{}:{}", here().file_name(), here().line());
      },
      "owner"_a, nb::call_guard<Turn>());
  m.def("default_main_program", default_main_program)
      .def("default_startup_program", default_startup_program)
      .def(
          "seed",
          [](std::uint64_t seed) { default_main_program().set_random_seed(*(defaultSeed = seed)); },
          "seed"_a);
}

}  // namespace fleet::python
