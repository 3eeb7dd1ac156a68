#include "fleet/program.h"

#include <atomic>

#include "fleet/evaluation.h"
#include "frontends/api/graph.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet {
namespace {

using frontend::Access;
using frontend::Graph;
using frontend::ProgramState;

/// Makes `main` a main program, and `startup` one of its startup programs.
void pair(const Program &main, const Program &startup) {
  ProgramState &body = Access::state(main);
  ProgramState &start = Access::state(startup);
  if (&body == &start || !body.starts.empty() || start.graph) {
    fail("one program cannot be both a main and a startup program");
  }
  if (!body.graph) body.graph = std::make_shared<Graph>();
  if (llvm::is_contained(start.starts, body.graph)) return;
  static std::atomic<int> startupCount = 0;
  if (start.number == 0) start.number = ++startupCount;
  body.graph->startups.insert(start.number);
  start.starts.push_back(body.graph);
  if (const auto seed = body.seed ? body.seed : start.seed) body.graph->setSeed(*seed);
}

struct Defaults {
  Defaults() { pair(main, startup); }

  Program main;
  Program startup;
};

Defaults &defaults() {
  thread_local Defaults programs;
  return programs;
}

std::vector<std::shared_ptr<Graph>> graphsOf(const ProgramState &state) {
  return state.graph ? std::vector{state.graph} : state.starts;
}

ir::NameOp nameOf(const Variable &variable) {
  const ir::NameOp name = Access::graph(variable)->findName(variable.name());
  if (!name) fail("'{}' was made in a cond that was refused", variable.name());
  return name;
}

/// A parameter needs no named value.
mlir::Type typeOf(const Variable &variable) {
  const Graph &graph = *Access::graph(variable);
  if (!graph.findName(variable.name())) {
    if (ir::VarOp var = frontend::findVariable(graph, variable.name())) return var.getType();
  }
  return nameOf(variable).getValue().getType();
}

}  // namespace

Shape Variable::shape() const {
  Shape shape;
  for (const ir::Extent &extent : ir::shapeOf(ir::denseType(typeOf(*this)))) {
    shape.push_back(extent.isStatic() ? extent.constant() : -1);
  }
  return shape;
}

SizeList Variable::sizes() const {
  return frontend::sizesOf(ir::shapeOf(ir::denseType(typeOf(*this))));
}

DType Variable::dtype() const { return frontend::dtypeOf(typeOf(*this)); }

void Variable::set_stop_gradient(bool stop) const {
  nameOf(*this).setStopGradient(stop);
  graph_->touch();
}

void Variable::set_error_clip(double min, double max) const {
  if (!std::islessequal(min, max)) {
    fail("cannot clip the error of '{}' to [{}, {}]: the minimum comes first", name_, min, max);
  }
  nameOf(*this).setClipError(llvm::ArrayRef<double>{min, max});
  graph_->touch();
}

Program::Program() : state_(std::make_shared<ProgramState>()) {}

Program Program::load(const std::filesystem::path &file, const Program &startup) {
  Program main;
  main.state_->graph = std::make_shared<Graph>(file);
  pair(main, startup);
  return main;
}

void Program::save(const std::filesystem::path &file) const {
  const Graph &graph = *frontend::mainGraphOf(*this);
  if (graph.isForTest())
    fail("a clone for testing cannot be saved; save the program that it is of");
  if (graph.block != nullptr && !llvm::isa<ir::FuncOp>(graph.block->getParentOp()))
    fail("a program cannot be saved inside a cond");
  frontend::refuseHostCalls(graph.source(), "be saved");
  requireWritableDirectory(std::filesystem::absolute(file).parent_path());
  writeFile(file, passes::printProgram(graph.source()));
}

Program Program::clone(bool for_test) const {
  if (for_test && !state_->starts.empty()) fail("a startup program has no test mode");
  Program copy;
  *copy.state_ = *state_;
  if (state_->graph) copy.state_->graph = state_->graph->clone(for_test);
  for (std::shared_ptr<Graph> &graph : copy.state_->starts) graph = graph->clone(false);
  return copy;
}

void Program::set_random_seed(std::uint64_t seed) const {
  state_->seed = seed;
  for (const std::shared_ptr<Graph> &graph : graphsOf(*state_)) graph->setSeed(seed);
}

std::uint64_t Program::random_seed() const {
  const auto graphs = graphsOf(*state_);
  return graphs.empty() ? state_->seed.value_or(0) : graphs.front()->seed();
}

void Program::set_loss_count(const Variable &count) const {
  if (var(count.name()).dtype() != DType::Float32 || !count.shape().empty())
    fail("the count '{}' must be a float32 scalar", count.name());
  state_->graph->setText(ir::kCountAttr, count.name());
}

std::optional<Variable> Program::loss_count() const {
  const auto name = state_->graph
                        ? state_->graph->source()->getAttrOfType<mlir::StringAttr>(ir::kCountAttr)
                        : nullptr;
  return name ? std::optional(var(name.str())) : std::nullopt;
}

void Program::add_measure(const Measure &measure) const {
  Graph &graph = *frontend::mainGraphOf(*this);
  if (measure.name.empty()) fail("a measure needs a name");
  std::ignore = metrics::Evaluation(measure.kind, measure.from.size());
  llvm::SmallVector<llvm::StringRef> names;
  for (const Variable &from : measure.from) names.push_back(nameOf(var(from.name())).getLabel());
  mlir::Builder b(graph.source().getContext());
  llvm::SmallVector<mlir::Attribute> all;
  if (const auto listed = graph.source()->getAttrOfType<mlir::ArrayAttr>(ir::kMeasuresAttr))
    all.assign(listed.begin(), listed.end());
  for (const mlir::Attribute each : all) {
    const auto name = llvm::cast<mlir::DictionaryAttr>(each).getAs<mlir::StringAttr>("name");
    if (name == measure.name && name != "loss")
      fail("the program already has a measure named '{}'", measure.name);
  }
  all.push_back(b.getDictionaryAttr({{"name", b.getStringAttr(measure.name)},
                                     {"kind", b.getStringAttr(measure.kind)},
                                     {"from", b.getStrArrayAttr(names)}}));
  graph.source()->setAttr(ir::kMeasuresAttr, b.getArrayAttr(all));
  graph.touch();
}

void Program::set_output(const Variable &output) const {
  frontend::mainGraphOf(*this)->setText(ir::kOutputAttr, var(output.name()).name());
}

void Program::set_reader(const std::string &format, const ReaderDefaults &defaults) const {
  Graph &graph = *frontend::mainGraphOf(*this);
  mlir::Builder b(graph.source().getContext());
  mlir::NamedAttrList settings;
  for (const auto &[name, value] :
       {std::pair("seq_len", defaults.seq_len), std::pair("vocab_size", defaults.vocab_size),
        std::pair("max_length", defaults.max_length),
        std::pair("batch_tokens", defaults.batch_tokens)}) {
    if (value < 0) fail("a reader's {} cannot be negative", name);
    if (value > 0) settings.set(name, b.getI64IntegerAttr(value));
  }
  graph.source()->removeAttr(ir::kReadingAttr);
  if (!settings.empty()) graph.source()->setAttr(ir::kReadingAttr, b.getDictionaryAttr(settings));
  graph.setText(ir::kReaderAttr, format);
}

std::int64_t Program::freeze(const std::string &prefix) const {
  if (!state_->graph) fail("only a main program has parameters to freeze");
  if (state_->graph->findMinimize()) fail("parameters must be frozen before minimize");
  if (!state_->graph->hasModelVariable(prefix))
    fail("cannot freeze '{}': no parameter's name begins with that; see all_parameters()", prefix);
  return state_->graph->freeze(prefix);
}

std::vector<Variable> Program::inputs() const {
  std::vector<Variable> all;
  frontend::mainGraphOf(*this)->source().walk([&](ir::FeedOp feed) {
    const std::string name = feed.getLabel().str();
    if (std::ranges::count(all, name, &Variable::name) == 0)
      all.push_back(Access::variable(state_->graph, name));
  });
  return all;
}

Variable Program::var(const std::string &name) const {
  if (!state_->graph || !state_->graph->findName(name)) {
    fail("the program computes no variable '{}'", name);
  }
  return Access::variable(state_->graph, name);
}

std::string Program::to_string(bool locations) const {
  std::string text;
  for (const std::shared_ptr<Graph> &graph : graphsOf(*state_)) {
    text += passes::printProgram(graph->runnable(), locations);
  }
  return text;
}

Program default_main_program() { return defaults().main; }

Program default_startup_program() { return defaults().startup; }

ProgramGuard::ProgramGuard(const Program &main, const Program &startup) {
  pair(main, startup);
  previous_main_ = std::exchange(defaults().main, main);
  previous_startup_ = std::exchange(defaults().startup, startup);
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has made the defaults.
ProgramGuard::~ProgramGuard() {
  defaults().main = previous_main_;
  defaults().startup = previous_startup_;
}

}  // namespace fleet
