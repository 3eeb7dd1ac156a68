#include "passes/codegen/machine_code.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/Threading.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "passes/codegen/scalar.h"
#include "runtime/kernels/convention.h"
#include "runtime/kernels/kernel.h"

namespace fleet::passes {
namespace {

/// What LLVM needs to know about a device.
struct BackEnd {
  std::string triple, processor, features;
  std::string tuning;  ///< If set, the processor to schedule instructions for.
  /// Kernels arrive vectorised and tiled, so they need only cleaning up.
  StringRef pipeline;
  llvm::CodeGenFileType output;
  bool roundsToBf16;
};

/// The code has only x86-64's instructions and the processor's listed features, which are all that
/// a plan demands.
BackEnd cpuBackEnd(const runtime::x86::Processor &cpu) {
  [[maybe_unused]] static const bool initialized = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    return true;
  }();
  std::vector<std::string> features;
  features.reserve(cpu.features.size());
  for (const std::string &feature : cpu.features) features.push_back("+" + feature);
  return {"x86_64-pc-linux-gnu",
          "x86-64",
          llvm::join(features, ","),
          cpu.name,
          "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
          "loop-mssa(loop-rotate,licm),simplifycfg)",
          llvm::CodeGenFileType::ObjectFile,
          /*roundsToBf16=*/cpu.has("avx512bf16")};
}

BackEnd gpuBackEnd() {
  [[maybe_unused]] static const bool initialized = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    return true;
  }();
  return {"nvptx64-nvidia-cuda",
          "sm_" + std::to_string(runtime::cuda::kOldestCapability),
          "+ptx81",  // The first that allows over 4 KiB of arguments.
          /*tuning=*/"",
          "function(nvvm-intr-range,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
          "early-cse<memssa>,loop-mssa(loop-rotate,licm),instcombine<no-verify-fixpoint>,"
          "simplifycfg)",
          llvm::CodeGenFileType::AssemblyFile,
          /*roundsToBf16=*/true};
}

/// Functions that are far faster as polynomials than as calls to the C library.
bool isApproximated(StringRef function) {
  return llvm::is_contained({"math.erf", "math.exp", "math.log", "math.tanh"}, function);
}

/// LLVM would call a function that g++'s runtime lacks.
void spellOutRounding(Operation *kernel) {
  ScalarBuilder b(kernel->getContext());
  kernel->walk([&](arith::TruncFOp op) {
    if (!mlir::getElementTypeOrSelf(op.getType()).isBF16()) return;
    b.setInsertionPoint(op);
    op.replaceAllUsesWith(b.roundToBf16(op.getIn()));
    op.erase();
  });
}

class KernelCompiler {
 public:
  KernelCompiler(mlir::MLIRContext *context, const Target &target)
      : types_(context), backEnd_(target.gpu ? gpuBackEnd() : cpuBackEnd(target.cpu)) {
    context->loadDialect<mlir::cf::ControlFlowDialect, arith::ArithDialect, math::MathDialect,
                         vector::VectorDialect, LLVM::LLVMDialect>();
    mlir::RewritePatternSet polynomials(context);
    mlir::populateMathPolynomialApproximationPatterns(polynomials, isApproximated, 1);
    polynomials_ = std::move(polynomials);
    mlir::RewritePatternSet toLlvm(context);
    mlir::populateSCFToControlFlowConversionPatterns(toLlvm);
    mlir::cf::populateControlFlowToLLVMConversionPatterns(types_, toLlvm);
    arith::populateArithToLLVMConversionPatterns(types_, toLlvm);
    mlir::populateMathToLLVMConversionPatterns(types_, toLlvm);
    mlir::populateVectorToLLVMConversionPatterns(types_, toLlvm);
    toLlvm_ = std::move(toLlvm);
  }

  FailureOr<std::string> compile(LLVM::LLVMFuncOp function, const KernelCache &cache) const {
    const mlir::OwningOpRef<ModuleOp> module = ModuleOp::create(function.getLoc());
    LLVM::LLVMFuncOp copy = function.clone();
    copy.setName(runtime::kKernelSymbol);
    module.get().push_back(copy);
    for (LLVM::GlobalOp global : function->getBlock()->getOps<LLVM::GlobalOp>())
      module.get().push_back(global.clone());
    mlir::walkAndApplyPatterns(copy, polynomials_);
    if (!backEnd_.roundsToBf16) spellOutRounding(copy);

    std::string source;
    llvm::raw_string_ostream stream(source);
    stream << LLVM_VERSION_STRING << backEnd_.pipeline << backEnd_.processor << backEnd_.features
           << backEnd_.tuning;
    copy->print(stream, mlir::OpPrintingFlags().printGenericOpForm().useLocalScope());
    if (std::optional<std::string> code = cache.find(source)) return *std::move(code);

    const mlir::LLVMConversionTarget lowered(*copy.getContext());
    if (failed(mlir::applyFullConversion(copy, lowered, toLlvm_))) return failure();
    FailureOr<std::string> code = emitObject(*module);
    if (succeeded(code)) cache.store(source, *code);
    return code;
  }

 private:
  FailureOr<std::string> emitObject(ModuleOp module) const {
    const llvm::Triple triple(backEnd_.triple);
    std::string problem;
    const llvm::Target *kind = llvm::TargetRegistry::lookupTarget(triple, problem);
    if (!kind) return module.emitError("cannot generate code for this device: ") << problem;
    const std::unique_ptr<llvm::TargetMachine> machine(kind->createTargetMachine(
        triple, backEnd_.processor, backEnd_.features, {}, llvm::Reloc::PIC_));

    llvm::LLVMContext context;
    const std::unique_ptr<llvm::Module> code = mlir::translateModuleToLLVMIR(module, context);
    if (!code) return failure();
    code->setTargetTriple(triple);
    code->setDataLayout(machine->createDataLayout());
    llvm::Function &kernel = *code->getFunction(runtime::kKernelSymbol);
    kernel.setDoesNotThrow();
    if (!backEnd_.tuning.empty()) kernel.addFnAttr("tune-cpu", backEnd_.tuning);
    if (triple.isNVPTX())
      kernel.addFnAttr("nvvm.reqntid", std::to_string(runtime::cuda::kThreadsPerBlock));
    optimize(*code, *machine, backEnd_.pipeline);

    llvm::SmallString<0> object;
    llvm::raw_svector_ostream stream(object);
    llvm::legacy::PassManager emitter;
    if (machine->addPassesToEmitFile(emitter, stream, nullptr, backEnd_.output)) {
      return module.emitError("cannot write code for this device");
    }
    emitter.run(*code);
    return std::string(object);
  }

  static void optimize(llvm::Module &code, llvm::TargetMachine &machine, StringRef passes) {
    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager components;
    llvm::ModuleAnalysisManager modules;
    llvm::PassBuilder builder(&machine);
    builder.registerModuleAnalyses(modules);
    builder.registerCGSCCAnalyses(components);
    builder.registerFunctionAnalyses(functions);
    builder.registerLoopAnalyses(loops);
    builder.crossRegisterProxies(loops, functions, components, modules);
    llvm::ModulePassManager pipeline;
    llvm::cantFail(builder.parsePassPipeline(pipeline, passes));
    pipeline.run(code, modules);
  }

  mlir::LLVMTypeConverter types_;
  mlir::FrozenRewritePatternSet polynomials_;
  mlir::FrozenRewritePatternSet toLlvm_;
  BackEnd backEnd_;
};

}  // namespace

void registerMachineCodeDialects(mlir::DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, func::FuncDialect, linalg::LinalgDialect, math::MathDialect,
                  memref::MemRefDialect, scf::SCFDialect, vector::VectorDialect>();
  mlir::registerBuiltinDialectTranslation(registry);
  mlir::registerLLVMDialectTranslation(registry);
}

FailureOr<llvm::StringMap<std::string>> compileKernels(ModuleOp program, const Target &target,
                                                       const KernelCache &cache) {
  llvm::StringMap<std::string> objects;
  auto kernels = program.lookupSymbol<ModuleOp>(kKernels);
  if (!kernels) return objects;
  const auto functions = llvm::to_vector(kernels.getOps<LLVM::LLVMFuncOp>());
  for (LLVM::LLVMFuncOp function : functions) objects[function.getName()];

  const KernelCompiler compiler(program.getContext(), target);
  const auto compile = [&](LLVM::LLVMFuncOp function) -> LogicalResult {
    FailureOr<std::string> object = compiler.compile(function, cache);
    if (succeeded(object)) objects.find(function.getName())->second = *object;
    return object;
  };
  if (failed(mlir::failableParallelForEach(program.getContext(), functions, compile)))
    return failure();
  return objects;
}

}  // namespace fleet::passes
