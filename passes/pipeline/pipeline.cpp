#include "passes/pipeline/pipeline.h"

#include <fmt/format.h>

#include "llvm/ADT/StringExtras.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Transforms/Passes.h"
#include "passes/analysis/loss.h"
#include "passes/codegen/machine_code.h"
#include "passes/plan/conditions.h"
#include "passes/plan/emit_plan.h"
#include "runtime/base/files.h"

namespace fleet::passes {
namespace {

struct MinimizeFlags : mlir::PassPipelineOptions<MinimizeFlags> {
  Option<std::string> strategy{*this, "strategy", llvm::cl::desc("A DistributedStrategy file")};
  Option<int> trainers{*this, "trainers", llvm::cl::desc("Number of trainers"), llvm::cl::init(1)};
  Option<int> servers{*this, "servers", llvm::cl::desc("Number of servers"), llvm::cl::init(0)};
};

LogicalResult parseMinimize(mlir::OpPassManager &pm, StringRef text,
                            llvm::function_ref<LogicalResult(const llvm::Twine &)> report) {
  MinimizeFlags flags;
  if (failed(flags.parseFromString(text))) return failure();
  proto::DistributedStrategy strategy;
  if (!flags.strategy.empty()) {
    if (llvm::Error error = readStrategy(flags.strategy.getValue(), strategy)) {
      return report(llvm::toString(std::move(error)));
    }
  }
  llvm::Error error = buildMinimizePipeline(pm, strategy, {flags.trainers, flags.servers});
  return error ? report(llvm::toString(std::move(error))) : success();
}

struct LowerFlags : mlir::PassPipelineOptions<LowerFlags> {
  Option<std::string> targetCpu{*this, "target-cpu",
                                llvm::cl::desc("The processor, such as znver3 or x86-64-v3"),
                                llvm::cl::init("native")};
};

LogicalResult parseLower(mlir::OpPassManager &pm, StringRef text,
                         llvm::function_ref<LogicalResult(const llvm::Twine &)> report) {
  LowerFlags flags;
  if (failed(flags.parseFromString(text))) return failure();
  llvm::Expected<Target> target = Target::named(flags.targetCpu);
  if (!target) return report(llvm::toString(target.takeError()));
  buildLoweringPipeline(pm, {.target = *target});
  return success();
}

void describeTarget(plan::Function &function, const Target &target) {
  if (target.gpu) {
    *function.mutable_gpu() = *target.gpu;
    return;
  }
  function.set_cpu(target.cpu.name);
  for (const std::string &feature : target.cpu.features) function.add_cpu_features(feature);
}

/// `source` is the function before it was lowered.
void describeVariables(plan::Function &function, FuncOp source, const LoweringOptions &options) {
  VarIndex vars;
  for (plan::Buffer &buffer : *function.mutable_buffers()) {
    VarOp var = buffer.has_variable() ? vars.find(source, buffer.variable().name()) : nullptr;
    if (!var) continue;
    buffer.mutable_variable()->set_term(isTerm(var));
    if (options.checkNanInf && var.getKind() == VarKind::Parameter)
      function.mutable_nan_check()->add_parameters(var.getName().str());
  }
  if (options.checkNanInf)
    function.mutable_nan_check()->set_overflows(static_cast<bool>(findVar(source, kLossScaleVar)));
}

FuncOp findEntry(ModuleOp module, const Entry &entry) {
  Operation *owner = entry.role.empty() ? module : module.lookupSymbol<RoleOp>(entry.role);
  return owner ? findFunc(owner, entry.function) : FuncOp();
}

class AfterEachPass : public mlir::PassInstrumentation {
 public:
  explicit AfterEachPass(std::function<void(mlir::Pass *, Operation *)> action)
      : action_(std::move(action)) {}
  void runAfterPass(mlir::Pass *pass, Operation *op) override { action_(pass, op); }

 private:
  std::function<void(mlir::Pass *, Operation *)> action_;
};

}  // namespace

mlir::DialectRegistry makeRegistry() {
  mlir::DialectRegistry registry;
  registry.insert<FleetDialect>();
  registerMachineCodeDialects(registry);
  return registry;
}

void registerPipelines() {
  registerFleetPasses();
  mlir::registerCSE();
  mlir::registerPassPipeline(
      "fleet-minimize", "Turns a program with a `fleet.minimize` into verified roles",
      parseMinimize, [](llvm::function_ref<void(const mlir::detail::PassOptions &)> show) {
        show(MinimizeFlags());
      });
  mlir::registerPassPipeline(
      "fleet-lower", "Lowers a program to kernels for a processor", parseLower,
      [](llvm::function_ref<void(const mlir::detail::PassOptions &)> show) { show(LowerFlags()); });
  mlir::PassPipelineRegistration<>(
      "fleet-lower-gpu", "Lowers a program to kernels for a GPU",
      [](mlir::OpPassManager &pm) { buildLoweringPipeline(pm, {.target = {.gpu = plan::Gpu()}}); });
}

void buildLoweringPipeline(mlir::OpPassManager &pm, const LoweringOptions &options) {
  const bool onGpu = options.target.gpu.has_value();
  ChooseAlgorithmsOptions algorithms;
  if (options.generateConvolutions)
    algorithms.convolutions = *options.generateConvolutions ? "generated" : "library";
  pm.addPass(createSetTargetTo(options.target));
  pm.addPass(createDecompose());
  pm.addPass(createChooseLayout());
  pm.addPass(createLowerScans());
  if (onGpu) pm.addPass(createUseGpuLibraries());
  pm.addPass(createChooseAlgorithms(algorithms));
  if (!onGpu) {
    pm.addPass(createGenerateConvolutions());
    pm.addPass(createWidenProducts());
    pm.addPass(createGenerateProducts());
  }
  pm.addPass(createMergeEqualOps());
  pm.addPass(createLowerTables({.tables = llvm::to_vector(options.tables)}));
  pm.addPass(createFuse({.enabled = options.fuse && !options.checkNanInf, .gpu = onGpu}));
  pm.addPass(createGenerateKernels());
  if (!options.withoutCode) pm.addPass(onGpu ? createMapKernels() : createVectorizeKernels());
}

std::string printProgram(Operation *op, bool withLocations) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  op->print(
      stream,
      mlir::OpPrintingFlags().enableDebugInfo(withLocations && isa<ModuleOp>(op)).useLocalScope());
  // An op that has no source line gets that of this text when it is read again.
  return llvm::join(llvm::split(text, " loc(unknown)"), "") + "\n";
}

Dumper Dumper::inside(StringRef name) const {
  if (directory_.empty()) return Dumper();
  requireWritableDirectory(directory_ / name.str());
  return Dumper(directory_ / name.str());
}

void Dumper::write(Operation *op, const llvm::Twine &name) {
  if (directory_.empty()) return;
  writeFile(directory_ / fmt::format("{:02}-{}.mlir", count_++, name.str()), printProgram(op));
}

void Dumper::writeRoles(ModuleOp program) const {
  if (directory_.empty()) return;
  for (RoleOp role : program.getOps<RoleOp>()) {
    for (FuncOp function : role.getOps<FuncOp>()) {
      std::string name = (role.getName() + "." + function.getName() + ".mlir").str();
      llvm::replace(name, '/', '_');
      writeFile(directory_ / name, printProgram(function));
    }
  }
}

void Dumper::watch(mlir::PassManager &pm, std::string prefix) {
  if (directory_.empty()) return;
  pm.addInstrumentation(std::make_unique<AfterEachPass>(
      [this, prefix = std::move(prefix)](mlir::Pass *pass, Operation *op) {
        StringRef flag = pass->getArgument();
        flag.consume_front("fleet-");
        // An exception must not unwind through MLIR, and a lost dump need not end the job.
        try {
          write(op, prefix + flag);
        } catch (const std::exception &error) {
          llvm::errs() << "warning: " << error.what() << "\n";
        }
      }));
}

FailureOr<plan::Function> compileFunction(ModuleOp program, const Entry &entry,
                                          const LoweringOptions &options, Dumper &dumper) {
  if (options.checkNanInf && options.target.gpu) {
    return mlir::emitError(program.getLoc(),
                           "check_nan_inf works only on the CPU; repeat the step there");
  }
  const mlir::OwningOpRef<ModuleOp> module = program.clone();
  FuncOp function = findEntry(*module, entry);
  if (!function)
    return mlir::emitError(program.getLoc()) << "the program has no @" << entry.function;
  module.get().walk([&](FuncOp other) {
    if (other != function) other.getBody()->clear();
  });

  mlir::PassManager pm(program.getContext());
  const std::string owner = entry.role.empty() ? "" : entry.role + ".";
  dumper.watch(pm, (entry.test ? "test" : owner + entry.function) + "-");
  pm.addPass(createPrune(
      {.fetch = llvm::to_vector(entry.fetches), .test = entry.test, .keepFeeds = true}));
  pm.enableVerifier(!options.withoutCode);
  if (failed(pm.run(*module))) return failure();
  const std::vector<plan::Condition> conditions = conditionsOf(function);
  pm.clear();
  buildLoweringPipeline(pm, options);
  if (failed(pm.run(*module))) return failure();

  FailureOr<llvm::StringMap<std::string>> objects = llvm::StringMap<std::string>();
  if (options.withoutCode) {
    function.walk(
        [&](LaunchOp launch) { objects->try_emplace(launch.getKernel().getLeafReference()); });
  } else {
    objects = compileKernels(*module, options.target, KernelCache(defaultCacheDirectory()));
  }
  if (failed(objects)) return failure();
  FailureOr<plan::Function> result = emitPlan(function, entry.fetches, *objects);
  if (failed(result)) return failure();
  result->mutable_conditions()->Add(conditions.begin(), conditions.end());
  describeTarget(*result, options.target);
  describeVariables(*result, findEntry(program, entry), options);
  return result;
}

}  // namespace fleet::passes
