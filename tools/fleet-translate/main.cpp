// fleet-translate: brings Paddle's models in, and takes Fleet's out to ONNX.

#include "fleet/fleet.h"
#include "frontends/job/inference_model.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/saving/model_file.h"

namespace fleet {
namespace {

namespace cl = llvm::cl;
namespace fs = std::filesystem;

struct Flags {
  cl::OptionCategory own{"Options"};
  cl::opt<bool> importPaddle{
      "import-paddle", cl::cat(own),
      cl::desc("Read a model of Paddle's: its file, its folder or its prefix")};
  cl::opt<bool> exportOnnx{
      "export-onnx", cl::cat(own),
      cl::desc("Write ONNX for a program, or for the folder of an inference model")};
  cl::opt<std::string> input{cl::Positional, cl::Required, cl::cat(own), cl::desc("<input>")};
  cl::opt<std::string> output{"o", cl::cat(own), cl::value_desc("file"),
                              cl::desc("By default, standard output")};
  cl::opt<std::string> weights{
      "weights", cl::cat(own), cl::value_desc("path"),
      cl::desc("The input's parameters, if they are not beside it under its own name")};
  cl::list<std::string> shapes{"input-shape", cl::cat(own), cl::value_desc("name=3,224,224"),
                               cl::desc("Import: the shape of one sample of an input")};
  cl::opt<int> maxLength{
      "max-length", cl::cat(own),
      cl::desc("Import: the positions of inputs with a LoD, by default any number")};
  cl::list<std::string> fetch{"fetch", cl::cat(own), cl::CommaSeparated, cl::value_desc("names"),
                              cl::desc("Export: what to compute, by default the model's output")};
  cl::opt<bool> externalData{"external-data", cl::cat(own),
                             cl::desc("Export: put the weights in a file of their own")};
};

void refuse(std::initializer_list<const cl::Option *> options, const cl::Option &mode) {
  for (const cl::Option *option : options) {
    if (option->getNumOccurrences() > 0)
      fail("--{} has no effect with --{}", option->ArgStr.str(), mode.ArgStr.str());
  }
}

fs::path weightsBeside(fs::path program) { return program.replace_extension(".safetensors"); }

/// Returns the path of the output, and makes its folder.
fs::path outputOf(const Flags &flags) {
  if (flags.output.empty() || flags.output == "-") return "/dev/stdout";
  const fs::path file = flags.output.getValue();
  if (file.has_parent_path() && !fs::exists(file)) requireWritableDirectory(file.parent_path());
  return file;
}

bool isStream(const fs::path &file) { return file == "/dev/stdout" || fs::is_other(file); }

PaddleOptions paddleOptionsOf(const Flags &flags) {
  PaddleOptions options{.params_path = flags.weights.getValue()};
  if (flags.maxLength.getNumOccurrences() > 0) options.max_length = flags.maxLength;
  for (const llvm::StringRef given : flags.shapes) {
    const auto [name, sizes] = given.rsplit('=');
    Shape &shape = options.input_shapes[name.str()] = {};
    for (const llvm::StringRef size : llvm::split(sizes, ',')) {
      if (size.trim().getAsInteger(10, shape.emplace_back()))
        fail("--input-shape takes a name and sizes, as in image=3,224,224, not '{}'", given.str());
    }
  }
  return options;
}

/// Gives an inference program the part of the startup that makes its variables, so that it can be
/// trained too.
void addStartup(ir::ModuleOp program, ir::ModuleOp source) {
  ir::FuncOp startup = ir::findFunc(program, ir::kStartup);
  mlir::IRMapping copies;
  for (ir::Operation &op : *ir::findFunc(source, ir::kStartup).getBody()) {
    if (!llvm::isa<ir::WriteOp>(op) || program.lookupSymbol(ir::accessedVar(&op)) != nullptr)
      startup.getBody()->push_back(op.clone(copies));
  }
  ir::eraseDeadOps(startup);
}

void importPaddle(const Flags &flags) {
  refuse({std::addressof(flags.fetch), &flags.externalData}, flags.importPaddle);
  const PaddleModel model = import_paddle(flags.input.getValue(), paddleOptionsOf(flags));
  const frontend::Graph &graph = *frontend::Access::graph(model.outputs.at(0));
  const auto program =
      frontend::inferenceProgramOf(graph, {model.inputs.begin(), model.inputs.end()},
                                   {model.outputs.begin(), model.outputs.end()});
  addStartup(*program, graph.source());
  const fs::path output = outputOf(flags);
  if (output == weightsBeside(output)) fail("-o names the program; the weights go beside it");
  if (model.missing_file) {
    fmt::print(stderr, "warning: there is no {}, so only the program is imported\n",
               model.missing_file->string());
  } else if (!isStream(output)) {
    save_safetensors(weightsBeside(output), model.weights);
  }
  writeFile(output, passes::printProgram(*program));
}

std::vector<Fetch> listedIn(ir::ModuleOp source, llvm::StringRef attribute) {
  std::vector<Fetch> names;
  if (const mlir::Attribute given = source->getAttr(attribute)) {
    const auto list = llvm::dyn_cast<mlir::ArrayAttr>(given);
    for (const mlir::Attribute each : list ? list.getValue() : llvm::ArrayRef(given)) {
      if (const auto name = llvm::dyn_cast<mlir::StringAttr>(each)) names.emplace_back(name.str());
    }
  }
  return names;
}

void exportOnnx(const Flags &flags) {
  refuse({std::addressof(flags.shapes), &flags.maxLength}, flags.exportOnnx);
  fs::path file = flags.input.getValue();
  if (fs::is_directory(file) && !fs::exists(file / frontend::kInferenceProgram))
    fail(
        "{} has no {}; give the file of its program and --weights or, if the model is Paddle's, "
        "use --import-paddle first",
        file.string(), frontend::kInferenceProgram);
  if (fs::is_directory(file)) file /= frontend::kInferenceProgram;
  const fs::path output = outputOf(flags);
  if (flags.externalData && isStream(output)) fail("--external-data needs -o with a file");
  const Program startup;
  const Program program = Program::load(file, startup);
  frontend::Graph &graph = *frontend::Access::state(program).graph;

  std::vector<Fetch> fetches(flags.fetch.begin(), flags.fetch.end());
  for (const llvm::StringRef attribute : {ir::kFetchesAttr, ir::kOutputAttr, ir::kAucAttr}) {
    if (fetches.empty()) fetches = listedIn(graph.source(), attribute);
  }
  if (fetches.empty()) fail("{} names no output; give --fetch", file.string());
  const auto forward = frontend::inferenceProgramOf(graph, fetches);
  const std::vector<std::string> names = frontend::variablesOf(*forward);
  const fs::path weights =
      flags.weights.empty() ? weightsBeside(file) : fs::path(flags.weights.getValue());
  if (!names.empty()) {
    if (!fs::exists(weights)) fail("there is no {}; give the model's --weights", weights.string());
    frontend::loadInferenceWeights(*forward, startup, weights, file, Executor());
  }
  const std::vector<Fetch> stated = listedIn(graph.source(), ir::kFeedsAttr);
  export_onnx(output,
              stated.empty() || !flags.fetch.empty() ? listedIn(*forward, ir::kFeedsAttr) : stated,
              fetches, {.main_program = program, .external_data = flags.externalData});
}

}  // namespace
}  // namespace fleet

int main(int argc, char **argv) try {
  fleet::Flags flags;
  llvm::cl::HideUnrelatedOptions(flags.own);
  llvm::cl::ParseCommandLineOptions(argc, argv,
                                    "Imports Paddle's models, and exports Fleet's to ONNX\n");
  if (flags.importPaddle == flags.exportOnnx)
    fleet::fail("give one of --import-paddle and --export-onnx");
  flags.importPaddle ? fleet::importPaddle(flags) : fleet::exportOnnx(flags);
} catch (const std::exception &error) {
  llvm::errs() << "fleet-translate: error: " << error.what() << "\n";
  return 1;
}
