// A whole model: its inputs, its ops in order, its names and its weights.

#include <fmt/ranges.h>

#include <set>

#include "fleet/safetensors.h"
#include "frontends/job/member.h"
#include "frontends/paddle/files/json_program.h"
#include "frontends/paddle/fixed_variables.h"
#include "frontends/paddle/node.h"
#include "frontends/paddle/widened_zeros.h"
#include "llvm/Support/FileUtilities.h"
#include "runtime/base/fail.h"
#include "runtime/saving/model_file.h"

namespace fleet {
namespace paddle {
namespace {

constexpr int64_t kUsualSide = 224;

bool isOpenImage(const Shape &shape) {
  return shape.size() == 4 && llvm::is_contained(llvm::drop_begin(shape), -1);
}

/// What the file leaves to be tried.
struct Attempt {
  bool sharesLength = false;  ///< All sequences are equally long.
  bool fixesImages = false;   ///< An image's open sizes are kUsualSide.
};

/// Makes the inputs, in the order of their columns.
class Inputs {
 public:
  explicit Inputs(const Attempt &attempt) : attempt_(attempt) {}

  void add(Node &n) {
    n.ignore({"X", "col"});
    const std::string name = n.output("Out");
    const auto declared = n.whole.declared.find(name);
    if (declared == n.whole.declared.end() || name.empty()) n.refuse("'{}' is not declared", name);
    const auto &type = declared->second->type().lod_tensor();
    const std::optional<DType> dtype = dtypeOfNumber(type.tensor().data_type());
    Shape shape = declaredShape(*declared->second);
    if (!dtype || shape.empty() || type.lod_level() > 1)
      n.refuse(
          "'{}' needs a first dimension, a type that Fleet has, and a LoD of at most one level",
          name);
    const bool hasLod = type.lod_level() > 0;
    settleShape(n, name, shape, hasLod);
    if (hasLod) return addSequences(n, name, Shape(shape.begin() + 1, shape.end()), *dtype);

    if (shape.size() > 2 && llvm::is_contained(llvm::drop_begin(shape, 2), -1)) {
      n.whole.model.inputs.push_back(
          layers::open_data(name, shape, *dtype, shape[0] == -1, n.where));
      return n.out(n.whole.model.inputs.back());
    }
    // An open second size alone is the length of a text.
    const bool hasLength = shape.size() > 1 && shape[1] == -1;
    Extents extents = n.layer.extents(shape);
    if (hasLength) extents[1] = nextLength();
    n.out(feed(n, name, extents, *dtype, /*ragged=*/false));
  }

 private:
  Dim nextLength() { return lengthDim(attempt_.sharesLength ? 0 : lengths_++); }

  void settleShape(const Node &n, const std::string &name, Shape &shape, bool hasLod) const {
    const auto &stated = n.whole.options.input_shapes;
    if (const auto given = stated.find(name); given != stated.end()) {
      const auto isSize = [](int64_t size) { return size > 0 || size == -1; };
      if (given->second.size() + 1 != shape.size() || !llvm::all_of(given->second, isSize))
        n.refuse("a sample of '{}', which is {}, cannot be {}", name, to_string(shape),
                 to_string(given->second));
      llvm::copy(given->second, shape.begin() + 1);
    } else if (attempt_.fixesImages && isOpenImage(shape)) {
      std::replace(shape.begin() + 1, shape.end(), int64_t{-1}, kUsualSide);
    }
    if (hasLod && llvm::is_contained(llvm::drop_begin(shape), -1))
      n.refuse("'{}' is {}; give its input shape", name, to_string(shape));
  }

  static Variable feed(Node &n, const std::string &name, const Extents &shape, DType dtype,
                       bool ragged) {
    const Type type = tensorType(n.layer.bounded(shape), elementType(n.b.getContext(), dtype));
    return n.whole.model.inputs.emplace_back(
        n.layer.finish(n.b.apply<FeedOp>(type, name, ragged), name));
  }

  void addSequences(Node &n, const std::string &name, const Shape &sample, DType dtype) {
    const std::optional<int64_t> most = n.whole.options.max_length;
    const Extents places = {Dim::Batch, most ? Extent(*most) : nextLength()};
    Extents shape = places;
    shape.append(n.layer.extents(sample));
    const bool isIds = dtype == DType::Int64 && sample == Shape{1};
    const Expr x = n.layer.use(feed(n, name, isIds ? places : shape, dtype, isIds));
    const auto isWithinLengths = [&] {
      const Expr lengths =
          n.layer.use(feed(n, name + "@LENGTHS", {Dim::Batch}, DType::Int64, false));
      return compare(n.b.iota(places, 1), Predicate::Lt, n.b.spread(lengths, places, 1));
    };
    const Variable mask = n.layer.lend(isIds ? compare(x, Predicate::Ne, -1.0) : isWithinLengths());
    n.outSequences(n.layer.lend(n.b.reshape(x, shape)), mask);
  }

  Attempt attempt_;
  size_t lengths_ = 0;
};

const Converters &converters() {
  static const Converters kAll = [] {
    Converters all;
    for (const auto add : {addArithmetic, addArrays, addBoxes, addControl, addCrf, addElementwise,
                           addImages, addIndexing, addSequences, addShapes})
      add(all);
    return all;
  }();
  return kAll;
}

void convertWith(Import &whole, const OpDesc &op, const Converter &converter) {
  Node node(whole, op);
  converter(node);
  node.requireAllRead();
  node.layer.commit();
}

class Importer {
 public:
  Importer(const std::filesystem::path &file, const PaddleOptions &options)
      : whole_{file.string(), options}, where_(whole_.file.c_str(), 0) {
    JsonProgram program =
        file.extension() == ".json" ? readJsonProgram(file) : JsonProgram{readProgram(file)};
    whole_.program = std::move(program.program);
    requireKnownOps();
    for (const auto &[name, shape] : options.input_shapes) {
      const auto feedsIt = [&, &name = name](const OpDesc &op) {
        return op.type() == "feed" && !op.outputs().empty() &&
               llvm::is_contained(op.outputs(0).arguments(), name);
      };
      if (llvm::none_of(top().ops(), feedsIt)) fail("{} has no input '{}'", whole_.file, name);
    }
    for (const BlockDesc &block : whole_.program.blocks()) {
      for (const VarDesc &var : block.vars()) whole_.declared.emplace(var.name(), &var);
    }
    const auto combined = options.params_path.empty() ? combinedFileOf(file) : options.params_path;
    if (options.from_scratch) {
      if (!options.params_path.empty()) fail("from_scratch contradicts a file of parameters");
    } else if (combined && options.params_path.empty() && !std::filesystem::exists(*combined)) {
      if (llvm::any_of(top().vars(), isParameter)) whole_.model.missing_file = combined;
    } else {
      whole_.model.weights = readParameters(top(), file, combined);
      whole_.fixed = findFixedVariables(file, whole_.model.weights, program.stopsGradient);
    }
  }

  /// The attempts that can differ, with the one that assumes least first.
  std::vector<Attempt> attempts() {
    int lengths = 0;
    bool hasOpenImage = false;
    for (const int number : byColumn("feed")) {
      const auto var = whole_.declared.find(Node(whole_, top().ops(number)).output("Out"));
      if (var == whole_.declared.end()) continue;
      const Shape shape = declaredShape(*var->second);
      if (var->second->type().lod_tensor().lod_level() > 0 || (shape.size() > 1 && shape[1] == -1))
        ++lengths;
      if (isOpenImage(shape) && !whole_.options.input_shapes.contains(var->first))
        hasOpenImage = true;
    }
    std::vector<Attempt> all(1);
    if (lengths > 1) all.push_back({.sharesLength = true});
    if (hasOpenImage) all.push_back({.sharesLength = true, .fixesImages = true});
    return all;
  }

  PaddleModel run(const Attempt &attempt) {
    Layer all("import_paddle", where_);
    for (const VarDesc &var : top().vars()) {
      if (isParameter(var) && all.graph().source().lookupSymbol(var.name()) != nullptr)
        fail("{}: the program already has a variable '{}'", whole_.file, var.name());
    }
    Operation *before = all.graph().block->empty() ? nullptr : &all.graph().block->back();
    Inputs inputs(attempt);
    for (const int number : byColumn("feed"))
      convertWith(whole_, top().ops(number), [&](Node &n) { inputs.add(n); });
    for (const OpDesc &op : top().ops()) {
      if (op.type() != "feed" && op.type() != "fetch") convertOp(whole_, op);
    }
    for (const int number : byColumn("fetch"))
      convertWith(whole_, top().ops(number), [&](Node &n) { addOutput(n); });
    checkWidenedZeros(*all.graph().block, whole_.file);
    rename(all, before);
    settleWeights(all.graph().source());
    all.commit();
    return std::move(whole_.model);
  }

 private:
  [[nodiscard]] const BlockDesc &top() const { return whole_.program.blocks(0); }

  void requireKnownOps() const {
    std::set<std::string> unknown;
    for (const BlockDesc &block : whole_.program.blocks()) {
      for (const OpDesc &op : block.ops()) {
        const bool isEdge = &block == &top() && (op.type() == "feed" || op.type() == "fetch");
        if (!isEdge && !converters().contains(op.type())) unknown.insert(op.type());
      }
    }
    if (!unknown.empty())
      throw CompileError(fmt::format("{} has ops that Fleet cannot import: {}", whole_.file,
                                     fmt::join(unknown, ", ")));
  }

  std::vector<int> byColumn(StringRef type) {
    std::multimap<int64_t, int> numbers;
    for (int number = 0; number < top().ops_size(); ++number) {
      if (top().ops(number).type() == type)
        numbers.emplace(Node(whole_, top().ops(number)).integer("col", 0), number);
    }
    const auto ordered = llvm::make_second_range(numbers);
    return {ordered.begin(), ordered.end()};
  }

  /// Sequences come out as [batch, length, ...], with zeros for the padding.
  void addOutput(Node &n) {
    n.ignore({"col"});
    Expr result = n.value();
    const std::string name = n.inputs("X")[0];
    if (whole_.known[name].mask) {
      const auto [x, mask] = n.sequences();
      result = n.layer.use(x);
      result = n.b.select(n.b.expand(n.layer.use(mask), result.shape(), {0, 1}), result, 0.0);
    }
    outputs_.emplace_back(name, result);
  }

  /// Puts Paddle's names in the place of those that the layers have made up.
  void rename(Layer &all, Operation *before) {
    std::map<std::string, Value> values;
    for (const auto &[name, known] : whole_.known) {
      if (known.variable && !known.mask && !known.sizes && !name.empty() &&
          !all.graph().source().lookupSymbol(name))
        values[name] = all.use(*known.variable);
    }
    ir::Block &body = *all.graph().block;
    body.walk(before ? std::next(before->getIterator()) : body.begin(), body.end(),
              [&](NameOp name) {
                auto feed = name.getValue().getDefiningOp<FeedOp>();
                if (feed && feed.getLabel() == name.getLabel()) return;
                all.graph().removeName(name);
                name.erase();
              });
    const auto give = [&](const std::string &name, Value value) {
      return Layer("named", where_).finish(value, all.graph().findName(name) ? "" : name);
    };
    for (const auto &[name, value] : outputs_) whole_.model.outputs.push_back(give(name, value));
    for (const auto &[name, value] : values) {
      if (!all.graph().findName(name)) give(name, value);
    }
  }

  /// Drops the weights that no op has used.
  void settleWeights(ModuleOp program) {
    std::map<std::string, Tensor> used;
    for (VarOp var : program.getOps<VarOp>()) {
      auto weight = whole_.model.weights.extract(var.getName().str());
      if (!weight) continue;
      const Tensor &saved = weight.mapped();
      if (!llvm::equal(saved.shape(), var.getType().getShape()) ||
          saved.dtype() != dtypeOf(var.getType())) {
        fail("{}: '{}' is {} {}, but its op needs {}", whole_.file, weight.key(),
             to_string(saved.dtype()), to_string(saved.shape()), describe(shapeOf(var.getType())));
      }
      used.insert(std::move(weight));
    }
    whole_.model.weights = std::move(used);
  }

  Import whole_;
  Where where_;
  std::vector<std::pair<std::string, Value>> outputs_;
};

void loadWeights(const std::map<std::string, Tensor> &weights, const Graph &graph,
                 const Scope &scope) {
  // Servers take their blocks and rows from a file, as for any other model.
  llvm::SmallString<128> path;
  if (const std::error_code error =
          llvm::sys::fs::createTemporaryFile("fleet-paddle", "safetensors", path))
    fail("cannot make a temporary file: {}", error.message());
  const llvm::FileRemover remover(path);
  const std::string file(path);
  save_safetensors(file, weights);
  if (graph.member && graph.member->role().is_server()) {
    return runtime::loadBlocks(file, scope, graph.member->membership().job(),
                               graph.member->role().server_index(), /*pretrained=*/true);
  }
  const auto names = llvm::to_vector_of<std::string>(llvm::make_first_range(weights));
  runtime::loadPretrained(file, scope, names);
}

/// The file does not say which of its inputs have equal lengths, or whether its ops take open
/// sizes. That shows when an op refuses them.
PaddleModel importModel(const std::filesystem::path &file, const PaddleOptions &options) {
  std::optional<Importer> importer(std::in_place, file, options);
  const std::vector<Attempt> attempts = importer->attempts();
  std::string obstacle;
  for (const Attempt &attempt : llvm::drop_end(attempts)) {
    try {
      return importer->run(attempt);
    } catch (const CompileError &error) {
      obstacle = error.what();
      importer.emplace(file, options);
    }
  }
  PaddleModel model = importer->run(attempts.back());
  if (attempts.back().fixesImages) {
    fmt::print(stderr, "warning: {}\nnote: with no input shape, the images' open sizes are {}\n",
               obstacle, kUsualSide);
  }
  return model;
}

}  // namespace

void convertOp(Import &whole, const OpDesc &op) {
  convertWith(whole, op, converters().at(op.type()));
}

}  // namespace paddle

PaddleModel import_paddle(const std::filesystem::path &path, const PaddleOptions &options) {
  const std::optional<std::filesystem::path> file = paddle::findProgram(path);
  if (!file)
    fail("there is no model of Paddle's at {}: no __model__, .pdmodel or .json", path.string());
  PaddleModel model = paddle::importModel(*file, options);
  if (model.weights.empty() && !model.missing_file) return model;
  frontend::Access::state(default_main_program())
      .graph->afterStartup.emplace_back([weights = model.weights, missing = model.missing_file](
                                            const frontend::Graph &graph, const Scope &scope) {
        if (missing)
          fail("the model's parameters are missing: there is no file {}", missing->string());
        paddle::loadWeights(weights, graph, scope);
      });
  return model;
}

}  // namespace fleet
