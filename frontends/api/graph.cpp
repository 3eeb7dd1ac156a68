#include "frontends/api/graph.h"

#include <deque>

#include "fleet/block.h"
#include "fleet/error.h"
#include "frontends/api/stated_sizes.h"
#include "ir/mesh.h"
#include "ir/migrate.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SourceMgr.h"
#include "mlir/Parser/Parser.h"
#include "passes/plan/buffers.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/saving/weight_matcher.h"

namespace fleet::frontend {
namespace {

std::shared_ptr<mlir::MLIRContext> makeContext() {
  auto context = std::make_shared<mlir::MLIRContext>(passes::makeRegistry());
  context->loadDialect<FleetDialect>();
  context->printOpOnDiagnostic(false);
  return context;
}

void describe(llvm::raw_ostream &stream, const mlir::Diagnostic &diagnostic) {
  const auto place = diagnostic.getLocation()->findInstanceOf<mlir::FileLineColLoc>();
  if (place) {
    stream << place.getFilename().getValue();
    if (place.getLine() > 0) stream << ":" << place.getLine();
    stream << ": ";
  }
  stream << (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Note ? "note: " : "")
         << diagnostic;
}

/// Processes pad their lists to different lengths, and so could not join their sparse gradients.
/// The devices of one process take their samples from one feed, and so have one length.
LogicalResult requireBoundedLists(ModuleOp program) {
  const auto check = [](GatherOp gather) -> mlir::WalkResult {
    if (!gather.getSparse() || !shapeOf(gather.getRows())[0].usesLength()) return success();
    return mlir::emitError(gather.getLoc(),
                           "in a job, the lists of a sparse embedding need a maximum length; "
                           "give the input a max_length, or set FLEET_LIST_LENGTH");
  };
  return failure(program.walk(check).wasInterrupted());
}

/// The series of numbers of all `unique_name::Guard`s. Graphs point into them, so none is dropped.
struct Series {
  std::deque<llvm::StringMap<int>> all;
  std::vector<std::string> prefixes = {""};  ///< By the series' id.
  size_t current = 0;  ///< The series in use, counted from 1; 0 if no guard lives.
};

Series &series() {
  static Series own;
  return own;
}

}  // namespace

Graph::Graph() : context_(makeContext()) {
  source_ = ModuleOp::create(mlir::UnknownLoc::get(context_.get()));
  Builder b(source_->getBody(), source_->getLoc());
  source()->setAttr(kVersionAttr, b.getI64IntegerAttr(kTextVersion));
  for (const StringRef name : {kStartup, kMain}) b.make<FuncOp>(name).getRegion().emplaceBlock();
  index();
}

Graph::Graph(const std::filesystem::path &file) : context_(makeContext()) {
  const std::string contents = readFile(file);
  StringRef text = contents;
  text.consume_front("\xEF\xBB\xBF");
  check([&] {
    source_ = mlir::parseSourceString<ModuleOp>(text, context_.get(), file.string());
    return success(static_cast<bool>(source_));
  });
  migrate(source());
  refuseHostCalls(source(), "be loaded");
  const bool isWhole = findFunc(source(), kStartup) && findFunc(source(), kMain);
  if (!isWhole && source().getOps<RoleOp>().empty()) {
    throw CompileError(file.string() + " is not a program: it has no @startup and @main");
  }
  index();
  if (findMinimize() || stageOf(source()) != Stage::Forward) distribute(Distribution());
}

Graph::Graph(std::shared_ptr<mlir::MLIRContext> context, mlir::OwningOpRef<ModuleOp> source)
    : context_(std::move(context)), source_(std::move(source)) {
  index();
}

void Graph::index() {
  if (FuncOp main = findFunc(source(), kMain)) block = main.getBody();
  source().walk([&](NameOp name) { addName(name); });
}

std::shared_ptr<Graph> Graph::clone(bool forTest) const {
  std::shared_ptr<Graph> copy(new Graph(context_, source().clone()));
  copy->counts_ = counts_;
  copy->afterStartup = afterStartup;
  copy->forTest_ = forTest || forTest_;
  copy->claims = copy->forTest_ ? claims.forTest() : claims;
  copy->initializers = initializers;
  copy->frozen = frozen;
  copy->assigned = assigned;
  copy->statedSizes = statedSizes;
  copy->batchAsNumber = batchAsNumber;
  if (!copy->forTest_) {
    copy->distribution_ = distribution_;
    copy->member = member;
    copy->site = site;
  }
  return copy;
}

void Graph::touch() {
  runnable_ = nullptr;
  onDevices_.clear();
  ++revision_;
}

Location Graph::locate(const Where &where) const {
  return mlir::FileLineColLoc::get(context_.get(), where.file_name(), where.line(), where.column());
}

std::string Graph::uniqueName(StringRef stem) {
  const std::string whole = series().prefixes[series().current] + stem.str();
  return whole + "_" + std::to_string(uniqueNumber(whole));
}

int Graph::uniqueNumber(StringRef stem) {
  int &count = (series().current > 0 ? series().all[series().current - 1] : counts_)[stem];
  given_.emplace_back(&count, count);
  std::string name;
  // The layers of a loaded program were not counted, but have left their results' names.
  do {
    name = (stem + "_" + llvm::Twine(count++)).str();
  } while (names_.contains(name) || names_.contains(name + ".tmp_0") ||
           source().lookupSymbol(name) != nullptr);
  return count - 1;
}

bool Graph::numbersFromZero() { return series().current == 0; }

void Graph::takeNamesBack(size_t kept) {
  for (; given_.size() > kept; given_.pop_back()) *given_.back().first = given_.back().second;
}

std::string Graph::text(StringRef attribute) const {
  const auto text = source()->getAttrOfType<mlir::StringAttr>(attribute);
  return text ? text.str() : "";
}

void Graph::setText(StringRef attribute, StringRef text) {
  source()->setAttr(attribute, mlir::StringAttr::get(context_.get(), text));
  touch();
}

std::int64_t Graph::reading(StringRef setting) const {
  const auto settings = source()->getAttrOfType<mlir::DictionaryAttr>(kReadingAttr);
  const auto value = settings ? settings.getAs<mlir::IntegerAttr>(setting) : nullptr;
  return value ? value.getInt() : 0;
}

void Graph::setSeed(std::uint64_t seed) {
  source()->setAttr(kSeedAttr,
                    mlir::Builder(context_.get()).getI64IntegerAttr(static_cast<int64_t>(seed)));
  touch();
}

std::uint64_t Graph::seed() const {
  const auto seed = source()->getAttrOfType<mlir::IntegerAttr>(kSeedAttr);
  return seed ? seed.getValue().getZExtValue() : 0;
}

bool Graph::hasModelVariable(StringRef prefix) const {
  return llvm::any_of(source().getOps<VarOp>(), [&](VarOp var) {
    return var.getKind() != VarKind::State && runtime::beginsWith(var.getName(), prefix);
  });
}

std::int64_t Graph::freeze(StringRef prefix) {
  if (stageOf(source()) != Stage::Forward)
    throw CompileError("the program's backward pass is already built, so nothing can be frozen");
  std::int64_t count = 0;
  for (VarOp var : source().getOps<VarOp>()) {
    if (var.getKind() != VarKind::Parameter || !runtime::beginsWith(var.getName(), prefix))
      continue;
    var.setKind(VarKind::Buffer);
    frozen.insert(var.getName());
    ++count;
  }
  touch();
  return count;
}

MinimizeOp Graph::findMinimize() const {
  FuncOp main = findFunc(source(), kMain);
  return main && !main.getOps<MinimizeOp>().empty() ? *main.getOps<MinimizeOp>().begin() : nullptr;
}

void Graph::distribute(const std::optional<Distribution> &distribution) {
  distribution_ = distribution;
  touch();
}

void Graph::edit(llvm::function_ref<LogicalResult(ModuleOp)> change) {
  if (block != nullptr && !isa<FuncOp>(block->getParentOp()))
    throw CompileError("a program cannot be edited inside a cond");
  mlir::OwningOpRef<ModuleOp> module = distribution_ ? runnable().clone() : source().clone();
  mlir::PassManager roles(context_.get());
  if (distribution_) roles.addPass(passes::createVerifyRoles());
  check([&] { return success(succeeded(change(*module)) && succeeded(roles.run(*module))); });
  source_ = std::move(module);
  // The strategy has been applied; what is left to do is to verify the roles.
  if (distribution_) {
    DistributedStrategy &strategy = distribution_->strategy;
    strategy = {.cudnn_exhaustive_search = strategy.cudnn_exhaustive_search,
                .conv_workspace_size_limit = strategy.conv_workspace_size_limit};
  }
  names_.clear();
  block = nullptr;
  index();
  touch();
}

void Graph::dumpTo(const std::filesystem::path &directory) {
  requireWritableDirectory(directory);
  dumper_ = passes::Dumper(directory);
  isDumped = true;
  // The passes run again and give the same program, so what has been compiled stays valid.
  runnable_ = nullptr;
  onDevices_.clear();
}

bool Graph::trains() const {
  return !forTest_ && (findMinimize() || stageOf(source()) != Stage::Forward);
}

ModuleOp Graph::runnable() {
  if (runnable_) return *runnable_;
  if (ir::Mesh::of(source()) && stageOf(source()) < Stage::Split) {
    throw CompileError(
        "a program that is partly divided cannot be run; use its dump after fleet-verify-roles");
  }
  mlir::OwningOpRef<ModuleOp> module = source().clone();
  mlir::PassManager pm(context_.get());
  if (distribution_) {
    const passes::JobSize &size = distribution_->size;
    if (size.trainers > 1 || size.servers > 0) check([&] { return requireBoundedLists(source()); });
    if (llvm::Error error = passes::buildMinimizePipeline(pm, toProto(distribution_->strategy),
                                                          distribution_->size, stageOf(*module))) {
      throw CompileError(llvm::toString(std::move(error)));
    }
  } else {
    pm.addPass(passes::createSimplifyForward());
  }
  dumper_.write(*module, "input");
  dumper_.watch(pm, "");
  check([&] { return pm.run(*module); });
  if (FuncOp main = findFunc(source(), kMain); main && isFedInParts(*module)) {
    if (!batchAsNumber.empty()) {
      throw CompileError(batchAsNumber +
                         ": this uses the stated batch size as a plain number, but the batch is "
                         "that of all trainers and merged steps; use shape(x)[0], or write the "
                         "number that you mean");
    }
    check([&] { return checkStatedSizes(main, statedSizes); });
  }
  dumper_.writeRoles(*module);
  runnable_ = std::move(module);
  return *runnable_;
}

bool Graph::isFedInParts(ModuleOp distributed) const {
  if (!distribution_) return false;
  const DistributedStrategy &strategy = distribution_->strategy;
  const auto &merge = strategy.gradient_merge_configs;
  if (strategy.gradient_merge && merge.avg && merge.k_steps > 1) return true;
  const ir::Mesh flat{{{kDataAxis, distribution_->size.trainers}}};
  return !strategy.a_sync && ir::Mesh::of(distributed).value_or(flat).replicas() > 1;
}

void Graph::requireUndivided(const std::string &fetch) {
  NameOp given = findName(fetch);
  if (!given || !isa<FuncOp>(given->getParentOp())) return;
  llvm::StringSet<> kept;
  StringRef part;
  runnable().walk([&](NameOp name) {
    kept.insert(name.getLabel());
    if (name.getPartOf() == StringRef(fetch)) part = name.getLabel();
  });
  if (kept.contains(fetch)) return;

  const Value value = given.getValue();
  const bool isFloatScalar = shapeOf(value).empty() && dtypeOf(value) == DType::Float32;
  std::string cause = "it needs the whole of a tensor that tensor_parallel divides";
  if (!part.empty()) {
    cause = fmt::format("tensor_parallel divides it, and this trainer has only '{}'", part.str());
  } else if (!isFloatScalar && ir::Mesh::of(runnable()).value_or(ir::Mesh()).pipeline() > 1) {
    cause = fmt::format("a pipeline gives only float32 scalars, and it is {} {}",
                        to_string(dtypeOf(value)), ir::describe(shapeOf(value)));
  }
  throw CompileError(fmt::format(
      "cannot fetch '{}': {}; fetch it from a clone for testing, with an executor whose "
      "scope is whole_model()",
      fetch, cause));
}

Graph &Graph::onDevices(int count) {
  if (count == 1) return *this;
  if (!distribution_ || stageOf(source()) > Stage::Optimized) {
    throw CompileError(
        "several devices need a program that is minimized, and was neither edited after that nor "
        "loaded already distributed");
  }
  std::shared_ptr<Graph> &graph = onDevices_[count];
  if (!graph) {
    graph = clone(/*forTest=*/false);
    graph->distribution_->size.devices = count;
    graph->dumper_ = dumper_.inside("devices");
  }
  return *graph;
}

std::vector<std::string> Graph::modelVariables(int rank) {
  std::vector<std::string> names;
  const std::string own = roleOf(kTrainers, rank);
  for (RoleOp role : runnable().getOps<RoleOp>()) {
    if (role.getName() != own && !isDivided()) continue;
    for (VarOp var : role.getOps<VarOp>()) {
      if (var.getKind() != VarKind::State) names.push_back(var.getName().str());
    }
  }
  return names;
}

plan::Function Graph::compile(passes::Entry entry, passes::LoweringOptions options) {
  const ModuleOp module = runnable();
  entry.test = entry.test || forTest_;
  if (entry.test && isDivided()) {
    if (source()->hasAttr(kMeshAttr))
      throw CompileError("this program was divided among trainers, and cannot test a whole model");
    entry.role.clear();
    return clone(/*forTest=*/true)->compile(entry, options);
  }
  if (isDivided()) {
    for (const std::string &fetch : entry.fetches) requireUndivided(fetch);
  }
  // The process may have learnt of its job since `minimize`.
  if (!entry.test && distribution_ && !distribution_->plainPlace.empty())
    requireLoneTrainer(distribution_->plainPlace);
  if (options.target.gpu) {
    const DistributedStrategy strategy = distribution_.value_or(Distribution()).strategy;
    options.target.gpu->set_exhaustive_search(strategy.cudnn_exhaustive_search);
    options.target.gpu->set_workspace_mib(strategy.conv_workspace_size_limit);
  }
  plan::Function function;
  check([&]() -> LogicalResult {
    FailureOr<plan::Function> result = passes::compileFunction(module, entry, options, dumper_);
    if (failed(result)) return failure();
    function = *std::move(result);
    return success();
  });
  return function;
}

std::string Graph::roleOf(StringRef group, int rank) {
  for (RoleOp role : runnable().getOps<RoleOp>()) {
    if (role.getGroup() == group && role.getBeginAttr().getInt() <= rank &&
        rank < role.getEndAttr().getInt()) {
      return role.getName().str();
    }
  }
  return {};
}

void Graph::check(llvm::function_ref<LogicalResult()> work) const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  const mlir::ScopedDiagnosticHandler handler(context_.get(), [&](mlir::Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Warning) {
      if (printsWarnings && warnings_.insert(diagnostic.str()).second) {
        describe(llvm::errs() << "warning: ", diagnostic);
        llvm::errs() << "\n";
      }
    }
    // Later errors mostly follow from the first.
    if (!text.empty() || diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error) return;
    describe(stream, diagnostic);
    for (const mlir::Diagnostic &note : diagnostic.getNotes()) describe(stream << "\n", note);
  });
  if (failed(work())) throw CompileError(text);
}

const std::shared_ptr<Graph> &mainGraphOf(const Program &program) {
  if (!Access::state(program).graph)
    fail("this call needs a main program, and not a startup program or an empty one");
  return Access::state(program).graph;
}

Program programOf(std::shared_ptr<Graph> graph) {
  const Program program;
  Access::state(program).graph = std::move(graph);
  return program;
}

void refuseHostCalls(ModuleOp program, std::string_view what) {
  CallOp first;
  program.walk([&](CallOp call) { first = first ? first : call; });
  if (!first) return;
  const auto line = first.getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  throw CompileError(fmt::format(
      "{}the program cannot {}: it calls the function '{}', which exists only in the process that "
      "builds it; use layers instead",
      line ? fmt::format("{}:{}: ", line.getFilename().str(), line.getLine()) : "", what,
      first.getLabel().str()));
}

std::string placeOf(const Where &where) {
  return fmt::format("{}:{}", where.file_name(), where.line());
}

Type elementType(mlir::MLIRContext *context, DType dtype) {
  if (dtype == DType::Float32) return mlir::Float32Type::get(context);
  if (dtype == DType::BFloat16) return mlir::BFloat16Type::get(context);
  if (dtype == DType::Float16) return mlir::Float16Type::get(context);
  return mlir::IntegerType::get(context, dtype == DType::Bool ? 1 : 8 * size_of(dtype));
}

DType dtypeOf(Type type) { return static_cast<DType>(passes::dtypeOf(denseType(type))); }

}  // namespace fleet::frontend

namespace fleet::unique_name {

std::size_t new_series(const std::string &prefix) {
  frontend::series().all.emplace_back();
  frontend::series().prefixes.push_back(prefix);
  return frontend::series().all.size();
}

std::size_t switch_to(std::size_t series) {
  if (series > frontend::series().all.size()) fail("there is no series of names {}", series);
  return std::exchange(frontend::series().current, series);
}

Guard::Guard() : previous_(switch_to(new_series())) {}

Guard::~Guard() { frontend::series().current = previous_; }

}  // namespace fleet::unique_name
