// An inference program and its weights as one ONNX model.

#include <fmt/ranges.h>

#include "fleet/onnx.h"
#include "frontends/job/inference_model.h"
#include "frontends/job/member.h"
#include "frontends/onnx/writer.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet {
namespace frontend {
namespace {

constexpr int kIrVersion = 8;
constexpr int kMlOpset = 2;
/// Protobuf reads no message of over 2 GiB.
constexpr size_t kMostInlineBytes = size_t{3} << 29;
/// Smaller tensors, such as shapes, must stay where ONNX's inference of shapes finds them.
constexpr size_t kLeastExternalBytes = 1024;
/// Each external tensor begins a page, so that a runtime can map it.
constexpr size_t kPageBytes = 4096;

/// Leaves only ops that are written whole, and no random key for an attention to ignore.
void simplify(const Graph &graph, ModuleOp program) {
  // As before Fleet's own steps: the cross-entropy of a softmax is taken from the logits.
  mlir::PassManager pm(program.getContext());
  pm.addPass(passes::createSimplifyForward());
  graph.check([&] { return pm.run(program); });
  for (bool isDone = false; !isDone;) {
    isDone = true;
    program.walk([&](Composite op) {
      if (isWrittenWhole(op)) return;
      Builder b(op);
      op->replaceAllUsesWith(op.decompose(b));
      op.erase();
      isDone = false;
    });
  }
  program.walk([](AttentionOp op) {
    op.getRandomKeyMutable().assign(Builder(op).constant(0, op.getRandomKey().getType()));
  });
  eraseDeadOps(program);
}

/// A variable's values and, if it is a table whose ids come and go, those.
std::pair<Tensor, std::optional<Shape>> valuesOf(VarOp var, Scope scope) {
  const std::string name = var.getName().str();
  const Shape shape(var.getType().getShape().begin(), var.getType().getShape().end());
  if (Table *table = scope.find_table(name)) {
    const SmallVector<int64_t> all =
        var.getTable() ? SmallVector<int64_t>() : otherDims({}, shape[0]);
    if (!var.getTable()) return {table->get(all), std::nullopt};
    Shape ids = table->ids();
    ids.push_back(-1);  // It reads as zeros, and keeps an empty table from being an empty tensor.
    return {table->get(ids), ids};
  }
  const Tensor *values = scope.find_var(name);
  if (values == nullptr || values->shape() != shape)
    fail("the scope has no '{}' of shape {}; run the startup program or load the model first", name,
         to_string(shape));
  return {*values, std::nullopt};
}

void addWeights(OnnxWriter &writer, ModuleOp program, const Scope &scope) {
  llvm::StringMap<SmallVector<ReadOp>> reads;
  program.walk([&](ReadOp read) { reads[read.getVar()].push_back(read); });
  for (VarOp var : program.getOps<VarOp>()) {
    if (!reads.contains(var.getName())) continue;
    const auto [values, ids] = valuesOf(var, scope);
    const std::string name = writer.tensor(values, var.getName().str());
    for (ReadOp read : reads[name]) {
      writer[read] = name;
      if (ids) read->setAttr(kOnnxIdsAttr, mlir::DenseI64ArrayAttr::get(read.getContext(), *ids));
    }
  }
}

void moveWeightsOut(onnx::GraphProto &graph, const std::filesystem::path &file) {
  streamFile(file, [&](const ByteSink &sink) {
    size_t offset = 0;
    for (onnx::TensorProto &tensor : *graph.mutable_initializer()) {
      const size_t bytes = tensor.raw_data().size();
      if (bytes < kLeastExternalBytes) continue;
      const std::vector<std::byte> gap(llvm::alignTo(offset, kPageBytes) - offset);
      sink(gap);
      offset += gap.size();
      sink(std::as_bytes(std::span(tensor.raw_data())));
      tensor.clear_raw_data();
      tensor.set_data_location(onnx::TensorProto::EXTERNAL);
      for (const auto &[key, value] : {std::pair("location", file.filename().string()),
                                       std::pair("offset", std::to_string(offset)),
                                       std::pair("length", std::to_string(bytes))}) {
        onnx::StringStringEntryProto &entry = *tensor.add_external_data();
        entry.set_key(key);
        entry.set_value(value);
      }
      offset += bytes;
    }
  });
}

void writeGraph(onnx::GraphProto &graph, ModuleOp program, const Scope &scope) {
  const auto listed = [&](StringRef attribute) {
    return program->getAttrOfType<mlir::ArrayAttr>(attribute).getAsValueRange<mlir::StringAttr>();
  };
  Block &body = *findFunc(program, kMain).getBody();
  OnnxWriter writer(graph, opsetFor(program));
  graph.set_name(kMain.str());
  for (const StringRef name : listed(kFeedsAttr))
    writer.addInput(*llvm::find_if(body.getOps<FeedOp>(),
                                   [&](FeedOp feed) { return feed.getLabel() == name; }));
  addWeights(writer, program, scope);
  if (const std::set<std::string> unknown = writeOps(writer, body); !unknown.empty())
    throw CompileError(
        fmt::format("the fetches need ops that ONNX lacks: {}", fmt::join(unknown, ", ")));
  for (const StringRef name : llvm::SetVector<StringRef>(llvm::from_range, listed(kFetchesAttr))) {
    NameOp named =
        *llvm::find_if(body.getOps<NameOp>(), [&](NameOp op) { return op.getLabel() == name; });
    writer.addOutput(name.str(), named.getValue());
  }
  writer.dropUnusedTensors();
}

}  // namespace
}  // namespace frontend

namespace {

void writeOnnx(const std::filesystem::path &file, ir::ModuleOp program, const Scope &scope,
               bool externalData) {
  onnx::ModelProto model;
  model.set_ir_version(frontend::kIrVersion);
  model.set_producer_name("Fleet");
  model.add_opset_import()->set_version(frontend::opsetFor(program));
  frontend::writeGraph(*model.mutable_graph(), program, scope);
  if (llvm::any_of(program.getOps<ir::VarOp>(),
                   [](ir::VarOp var) { return var.getTable().has_value(); })) {
    onnx::OperatorSetIdProto &ml = *model.add_opset_import();
    ml.set_domain("ai.onnx.ml");
    ml.set_version(frontend::kMlOpset);
  }
  if (externalData || model.ByteSizeLong() > frontend::kMostInlineBytes)
    frontend::moveWeightsOut(*model.mutable_graph(), std::filesystem::path(file) += ".data");
  if (model.ByteSizeLong() > std::numeric_limits<int32_t>::max())
    fail("cannot write {}: the ids of its tables take over 2 GiB", file.string());
  writeFile(file, model.SerializeAsString());
}

}  // namespace

void export_onnx(const std::filesystem::path &file, const std::vector<Fetch> &feed,
                 const std::vector<Fetch> &fetch, const OnnxOptions &options) {
  const std::shared_ptr<frontend::Graph> &graph =
      frontend::Access::state(options.main_program).graph;
  if (!graph) fail("only a main program can be exported");
  auto program = std::make_shared<mlir::OwningOpRef<ir::ModuleOp>>(
      frontend::inferenceProgramOf(*graph, feed, fetch));
  frontend::simplify(*graph, **program);

  // The graph owns the context of the program, and so must go last.
  const auto write = [kept = std::pair(graph, std::move(program)),
                      file = std::filesystem::absolute(file),
                      external = options.external_data](const Scope &scope, auto &&.../*state*/) {
    writeOnnx(file, **kept.second, scope, external);
  };
  if (!frontend::isOfJob(*graph, options.scope)) return write(options.scope);
  frontend::jobMember()->save(file, options.scope, runtime::WholeModel::Contents::Model, write,
                              /*anyTrainer=*/true);
}

}  // namespace fleet
