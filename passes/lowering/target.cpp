#include "passes/lowering/target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Error.h"

namespace fleet::passes {

#define GEN_PASS_DEF_SETTARGET
#include "passes/passes.h.inc"

namespace {

mlir::DictionaryAttr toAttribute(const Target &target, mlir::Builder b) {
  if (target.gpu) return b.getDictionaryAttr(b.getNamedAttr("gpu", b.getUnitAttr()));
  const auto features = llvm::to_vector_of<StringRef>(target.cpu.features);
  return b.getDictionaryAttr(
      {b.getNamedAttr("cpu", b.getStringAttr(target.cpu.name)),
       b.getNamedAttr("features", b.getStringAttr(llvm::join(features, ",")))});
}

struct SetTarget : impl::SetTargetBase<SetTarget> {
  using SetTargetBase::SetTargetBase;

  void runOnOperation() override {
    ModuleOp program = getOperation();
    llvm::Expected<Target> target = given ? llvm::Expected<Target>(*given) : Target::named(cpu);
    if (!target) {
      mlir::emitError(program.getLoc(), llvm::toString(target.takeError()));
      return signalPassFailure();
    }
    if (gpu) target->gpu.emplace();
    const Attribute wanted = toAttribute(*target, mlir::Builder(program));
    if (const Attribute earlier = program->getAttr(kTargetAttr); earlier && earlier != wanted) {
      mlir::emitError(program.getLoc()) << "the program has been lowered for " << earlier
                                        << ", so it cannot be lowered for " << wanted;
      return signalPassFailure();
    }
    program->setAttr(kTargetAttr, wanted);
  }

  std::optional<Target> given;
};

}  // namespace

llvm::Expected<Target> Target::named(StringRef name) {
  if (name == "native") return Target();
  if (const auto processor = runtime::x86::findProcessor(name)) return Target{.cpu = *processor};
  return llvm::createStringError("unknown processor '" + name + "'; the choices are native, " +
                                 llvm::join(runtime::x86::processorNames(), ", "));
}

std::unique_ptr<mlir::Pass> createSetTargetTo(Target target) {
  auto pass = std::make_unique<SetTarget>();
  pass->given = std::move(target);
  return pass;
}

FailureOr<Target> targetOf(ModuleOp program) {
  const auto fields = program->getAttrOfType<mlir::DictionaryAttr>(kTargetAttr);
  if (fields && fields.contains("gpu")) return Target{.cpu = {}, .gpu = plan::Gpu()};
  const auto name = fields ? fields.getAs<mlir::StringAttr>("cpu") : nullptr;
  const auto features = fields ? fields.getAs<mlir::StringAttr>("features") : nullptr;
  if (!name || !features)
    return mlir::emitError(program.getLoc(),
                           "the program has no target; run fleet-set-target first");
  Target target{.cpu = {.name = name.str()}};
  for (const StringRef feature : llvm::split(features.getValue(), ',')) {
    if (!feature.empty()) target.cpu.features.emplace(feature);
  }
  return target;
}

}  // namespace fleet::passes
