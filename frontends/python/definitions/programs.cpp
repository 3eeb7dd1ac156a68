// What `fleet.static` needs to know of programs, executors and scopes.

#include "fleet/lists.h"
#include "fleet/safetensors.h"
#include "frontends/api/feeds.h"
#include "frontends/job/engine.h"
#include "frontends/job/inference_model.h"
#include "frontends/python/define.h"
#include "ir/sources.h"

namespace fleet::python {
namespace {

using frontend::Access;
using frontend::Graph;

/// Marks the name of a full reduction that Paddle 1 gives the shape [1].
constexpr const char *kAsVectorAttr = "as_vector";

std::vector<std::shared_ptr<Graph>> graphsOf(const Program &program) {
  const frontend::ProgramState &state = Access::state(program);
  return state.graph ? std::vector{state.graph} : state.starts;
}

/// Whether `value` is a scalar that is computed from such a reduction through scalars alone.
bool isAsVector(mlir::Value value) {
  const auto isScalar = [](mlir::Value own) { return ir::denseType(own.getType()).getRank() == 0; };
  return llvm::any_of(ir::sourcesOf(value, isScalar), [&](mlir::Value source) {
    const ir::NameOp name = ir::findName(source);
    return isScalar(source) && name && name->hasAttr(kAsVectorAttr);
  });
}

std::string_view fetchKindOf(const Program &program, const std::string &name) {
  for (const std::shared_ptr<Graph> &graph : graphsOf(program)) {
    if (graph->source().lookupSymbol<ir::VarOp>(name)) return "stored";
    ir::NameOp known = graph->findName(name);
    if (known && isAsVector(known.getValue())) return "vector";
    if (known && layers::has_long_lists(Access::variable(graph, name))) return "lists";
    if (known) break;
  }
  return "plain";
}

/// A variable's name, shape and type, and whether it is trained or is an optimizer's or a counter.
using Declaration = std::tuple<std::string, Shape, DType, bool, bool>;

std::vector<Declaration> variablesOf(const Program &program) {
  std::vector<Declaration> all;
  llvm::StringSet<> seen;
  const auto add = [&](ir::VarOp var) {
    if (!seen.insert(var.getName()).second) return;
    const llvm::ArrayRef<std::int64_t> shape = var.getType().getShape();
    all.emplace_back(var.getName().str(), Shape(shape.begin(), shape.end()),
                     frontend::dtypeOf(var.getType()), var.getKind() == ir::VarKind::Parameter,
                     var.getKind() == ir::VarKind::State);
  };
  for (const std::shared_ptr<Graph> &graph : graphsOf(program)) {
    graph->source().walk(add);
    if (!graph->trains()) continue;
    graph->runnable().walk([&](ir::VarOp var) {
      if (var.getKind() == ir::VarKind::State) add(var);
    });
  }
  return all;
}

std::vector<std::string> resultsOf(const Program &program) {
  std::vector<std::string> names;
  if (const std::shared_ptr<Graph> &graph = Access::state(program).graph)
    graph->source().walk([&](ir::NameOp name) { names.push_back(name.getLabel().str()); });
  return names;
}

void fill(nb::module_ &m) {
  const nb::call_guard<Turn> turn;
  m.def("fetch_kind", fetchKindOf, "program"_a, "name"_a, turn)
      .def("variables", variablesOf, "program"_a, turn)
      .def("results", resultsOf, "program"_a, turn)
      .def(
          "is_input",
          [](const Program &program, const std::string &name) {
            const std::shared_ptr<Graph> &graph = Access::state(program).graph;
            ir::NameOp known = graph ? graph->findName(name) : nullptr;
            return known && frontend::findFeed(*graph, name);
          },
          "program"_a, "name"_a, turn)
      .def(
          "fetch_as_vector",
          [](const Variable &x) {
            const ir::NameOp name = Access::graph(x)->findName(x.name());
            name->setAttr(kAsVectorAttr, mlir::UnitAttr::get(name->getContext()));
          },
          "x"_a, turn)
      .def(
          "inference_text",
          [](const Program &program, const std::vector<Named> &feeds,
             const std::vector<Named> &fetches) {
            return passes::printProgram(*frontend::inferenceProgramOf(
                *frontend::mainGraphOf(program), toFetches(feeds), toFetches(fetches)));
          },
          "program"_a, "feeds"_a, "fetches"_a, turn)
      .def(
          "load_safetensors",
          [](const Path &file) {
            std::map<std::string, Array> arrays;
            for (const auto &[name, tensor] : load_safetensors(file))
              arrays[name] = toArray(tensor);
            return arrays;
          },
          "file"_a)
      .def(
          "save_safetensors",
          [](const Path &file, const nb::dict &arrays) {
            std::map<std::string, Tensor> tensors;
            for (const auto [name, array] : arrays)
              tensors.emplace(nb::cast<std::string>(name),
                              convertOrRefuse<Tensor>("save", "a value", array));
            save_safetensors(file, tensors);
          },
          "file"_a, "arrays"_a);
  m.def(
       "set_global_scope", [](const Scope &scope) { global_scope() = scope; }, "scope"_a, turn)
      .def(
          "in_scope",
          [](const Executor &executor, const Scope &scope) {
            Executor other = executor;
            if (Access::engine(executor)->scope() != scope)
              Access::setEngine(other, Access::engine(executor)->inScope(scope));
            return other;
          },
          "executor"_a, "scope"_a, turn)
      .def(
          "become", [](Executor &executor, const Executor &other) { executor = other; },
          "executor"_a, "other"_a, turn);
  m.def("has_lod", layers::has_lod, "x"_a, turn)
      .def("has_long_lists", layers::has_long_lists, "x"_a, turn)
      .def(
          "name_lists",
          [](const Variable &x, const std::string &values, const std::string &lengths) {
            const layers::Lists lists = layers::lists_of(x, here());
            layers::named(lists.values, values, here());
            layers::named(lists.lengths, lengths, here());
          },
          "x"_a, "values"_a, "lengths"_a, turn);
}

const Definitions kPrograms("programs", fill);

}  // namespace
}  // namespace fleet::python
