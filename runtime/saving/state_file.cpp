#include "runtime/saving/state_file.h"

#include <xxhash.h>

#include <list>
#include <numeric>

#include "runtime/core/binding.h"
#include "runtime/data/files/safetensors_stream.h"
#include "runtime/saving/model_file.h"

namespace fleet::runtime {
namespace {

namespace fs = std::filesystem;
using plan::Holding;
using Entry = SafetensorsReader::Entry;

/// In a delta, this suffix on an embedding's name gives the tensor of the ids of its rows.
constexpr const char *kChangedSuffix = "@CHANGED";

/// This suffix on a constant learning rate's name gives the tensor of the value that its program
/// declared.
constexpr const char *kDeclaredSuffix = "@DECLARED";

/// In a delta, the tensor that holds the number of the export before it.
constexpr const char *kFollows = "@FOLLOWS@";

/// The number in the name of a base or a delta, and 0 for any other name.
std::int64_t numberOfExport(const std::string &name) {
  if (!(name.starts_with("base-") || name.starts_with("delta-")) || !name.ends_with(".safetensors"))
    return 0;
  return std::strtol(name.substr(name.find('-') + 1, 9).c_str(), nullptr, 10);
}

Shape shapeOf(const Holding &variable) {
  return {variable.shape().begin(), variable.shape().end()};
}

bool isSaved(const Holding &variable, bool isState) {
  return (variable.kind() == Holding::STATE) == isState && !isOfWindow(variable);
}

bool hasRows(const Holding &variable) {
  return isSaved(variable, /*isState=*/false) && (variable.embedding() || isHashed(variable));
}

/// Calls `visit` for each page of rows, with the index of the page's first row and a tensor for the
/// page.
void forPages(DType dtype, std::int64_t rows, std::int64_t width, const auto &visit) {
  const std::int64_t page = kPageElements / std::max<std::int64_t>(width, 1) + 1;
  for (std::int64_t first = 0; first < rows; first += page)
    visit(first, Tensor(dtype, {std::min(page, rows - first), width}));
}

void forPages(const Holding &variable, const auto &visit) {
  const std::int64_t rows = variable.shape().empty() ? 1 : variable.shape(0);
  forPages(toDType(variable.dtype()), rows, widthOf(variable),
           [&](std::int64_t first, const Tensor &page) { visit(first * widthOf(variable), page); });
}

StreamedTensor whole(const Holding &variable, WholeState &state) {
  return {variable.name(), toDType(variable.dtype()), shapeOf(variable), [&](const ByteSink &sink) {
            forPages(variable, [&](std::int64_t first, const Tensor &page) {
              state.read(variable.name(), first, page);
              sink(page.bytes());
            });
          }};
}

StreamedTensor rowsOf(const Holding &variable, const Tensor &ids, WholeState &state) {
  return {variable.name(),
          DType::Float32,
          {ids.numel(), widthOf(variable)},
          [&, ids](const ByteSink &sink) {
            forPages(DType::Float32, ids.numel(), widthOf(variable),
                     [&](std::int64_t first, const Tensor &page) {
                       sink(state
                                .readRows(variable.name(), ids.values<std::int64_t>().subspan(
                                                               first, page.shape()[0]))
                                .bytes());
                     });
          }};
}

Tensor tensorOf(const std::vector<std::int64_t> &ids) { return {{std::ssize(ids)}, ids}; }

void forEmbeddings(WholeState &state, const auto &call) {
  for (const Holding &variable : state.variables()) {
    if (hasRows(variable)) std::invoke(call, state, variable.name());
  }
}

/// The entries of a file that hold one variable.
struct Source {
  const Holding *variable;
  const Entry *values;
  const Entry *ids;  ///< Null if the file has all rows, in order.
  bool isDelta;
};

Source sourceOf(const Holding &variable, const SafetensorsReader &reader) {
  const auto find = [&](const std::string &name) {
    const auto found = reader.entries().find(name);
    return found == reader.entries().end() ? nullptr : &found->second;
  };
  const Entry *changed = find(variable.name() + kChangedSuffix);
  const Entry *listed =
      find((isHashed(variable) ? variable.table() : variable.name()) + plan::kIdsSuffix);
  const Source source{&variable, find(variable.name()), changed ? changed : listed,
                      changed != nullptr};
  if (source.values == nullptr) return source;
  if (listed != nullptr && !isHashed(variable))
    fail("{} has '{}' as an is_distributed table, but here it is not one", reader.path().string(),
         variable.name());
  Shape shape = shapeOf(variable);
  if ((isHashed(variable) || changed != nullptr) && shape.size() == 2 &&
      !source.values->shape.empty())
    shape[0] = source.values->shape[0];
  const auto require = [&](const Entry &entry, DType dtype, const Shape &wanted) {
    if (entry.dtype == widened(dtype) && entry.shape == wanted) return;
    fail("{} has '{}' as {} {}, but the program needs {} {}", reader.path().string(), entry.name,
         to_string(entry.dtype), to_string(entry.shape), to_string(dtype), to_string(wanted));
  };
  require(*source.values, toDType(variable.dtype()), shape);
  if (source.ids != nullptr)
    require(*source.ids, DType::Int64, {shape.size() == 2 ? shape[0] : -1});
  return source;
}

void load(const Source &source, SafetensorsReader &reader, WholeState &state,
          std::uint64_t &digest) {
  const Holding &variable = *source.variable;
  const auto read = [&](const Entry &entry, std::int64_t first, const Tensor &page) {
    reader.read(entry, first, page);
    if (!variable.has_server())
      digest = XXH3_64bits_withSeed(page.bytes().data(), page.bytes().size(), digest);
  };
  if (!isHashed(variable) && !source.isDelta) {
    return forPages(variable, [&](std::int64_t first, const Tensor &page) {
      if (!state.hasAnyOf(variable.name(), first, page.numel())) return;
      read(*source.values, first, page);
      state.write(variable.name(), first, page);
    });
  }
  if (!source.isDelta && variable.kind() != Holding::STATE) state.clear(variable.name());
  const std::int64_t width = widthOf(variable);
  forPages(DType::Float32, source.values->shape[0], width,
           [&](std::int64_t first, const Tensor &rows) {
             const Tensor ids(DType::Int64, {rows.shape()[0]});
             const std::span numbers = ids.values<std::int64_t>();
             std::iota(numbers.begin(), numbers.end(), first);
             if (source.ids != nullptr) read(*source.ids, first, ids);
             read(*source.values, first * width, rows);
             state.writeRows(variable.name(), numbers, rows);
           });
}

/// Whether the program declares another learning rate than the program that saved the file did.
bool hasNewRate(const Holding &variable, SafetensorsReader &reader) {
  const std::string name = variable.name() + kDeclaredSuffix;
  if (!reader.entries().contains(name)) return false;
  const Tensor saved(DType::Float32, {});
  reader.read(name, DType::Float32, 0, saved.bytes());
  return !variable.has_declared() || saved.item() != variable.declared();
}

/// An open file, with the variables that it has and lacks: the model's variables or, with
/// `isState`, the optimizer's state.
struct OpenFile {
  OpenFile(const fs::path &path, const WholeState &state, bool isState);

  SafetensorsReader reader;
  std::vector<Source> sources;
  std::vector<std::string> absent;
};

OpenFile::OpenFile(const fs::path &path, const WholeState &state, bool isState) : reader(path) {
  for (const Holding &variable : state.variables()) {
    if (!isSaved(variable, isState) || hasNewRate(variable, reader)) continue;
    if (const Source source = sourceOf(variable, reader); source.values != nullptr) {
      sources.push_back(source);
    } else if (!variable.has_declared()) {
      absent.push_back(variable.name());
    }
  }
  const std::string file = reader.path();
  if (!absent.empty() && !isState) {
    fail("{} lacks {}; to start from a part of a model, use init_from() and name what starts fresh",
         file, abridged(absent));
  }
}

std::list<OpenFile> openAll(const SavedFiles &files, const WholeState &state) {
  std::list<OpenFile> opened;
  opened.emplace_back(files.weights, state, /*isState=*/false);
  if (!files.state.empty()) opened.emplace_back(files.state, state, /*isState=*/true);
  return opened;
}

}  // namespace

void saveOptimizer(const fs::path &file, WholeState &state) {
  std::vector<StreamedTensor> tensors;
  std::map<std::string, Tensor> ids;
  for (const Holding &variable : state.variables()) {
    if (!isSaved(variable, /*isState=*/true)) continue;
    if (variable.has_declared())
      tensors.push_back(streamed(variable.name() + kDeclaredSuffix,
                                 Tensor({}, std::vector{variable.declared()})));
    if (isHashed(variable) && !ids.contains(variable.table())) {
      ids[variable.table()] = tensorOf(state.listRows(variable.name()));
      tensors.push_back(streamed(variable.table() + plan::kIdsSuffix, ids[variable.table()]));
    }
    tensors.push_back(isHashed(variable) ? rowsOf(variable, ids[variable.table()], state)
                                         : whole(variable, state));
  }
  writeSafetensors(file, std::move(tensors));
}

std::string nextExportIn(const fs::path &folder, std::string_view kind) {
  requireSavable(folder);
  std::int64_t last = 0;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder))
    last = std::max(last, numberOfExport(entry.path().filename()));
  return fmt::format("{}-{:06}.safetensors", kind, last + 1);
}

void exportBase(WholeState &state, const std::function<void()> &save) {
  forEmbeddings(state, &WholeState::listChanged);
  save();
  forEmbeddings(state, &WholeState::markExported);
}

void requireInOrder(const fs::path &file, const std::optional<std::string> &last) {
  SafetensorsReader reader(file);
  if (!reader.entries().contains(kFollows)) return;
  std::int64_t follows = 0;
  reader.read(kFollows, DType::Int64, 0, std::as_writable_bytes(std::span(&follows, 1)));
  if (const std::int64_t number = numberOfExport(last.value_or(""));
      last && (number == 0 || number == follows))
    return;
  fail(
      "{} has only the rows that changed after export {}, but {} was loaded before it; load a base "
      "and each of its deltas in order",
      file.string(), follows, last.value_or("nothing"));
}

void exportDelta(const fs::path &file, WholeState &state, const std::string &follows) {
  std::optional<SafetensorsReader> earlier;
  if (fs::exists(file)) earlier.emplace(file);
  std::vector<StreamedTensor> tensors;
  if (!follows.empty() && std::ranges::any_of(state.variables(), hasRows))
    tensors.push_back(streamed(kFollows, Tensor({}, std::vector{numberOfExport(follows)})));
  for (const Holding &variable : state.variables()) {
    if (hasRows(variable)) {
      const std::string listed = variable.name() + kChangedSuffix;
      std::vector<std::int64_t> changed = state.listChanged(variable.name());
      if (earlier) {
        std::vector<std::int64_t> before(earlier->entries().at(listed).shape.at(0));
        earlier->read(listed, DType::Int64, 0, std::as_writable_bytes(std::span(before)));
        std::ranges::set_union(before, std::exchange(changed, {}), std::back_inserter(changed));
      }
      const Tensor ids = tensorOf(changed);
      tensors.insert(tensors.end(), {streamed(listed, ids), rowsOf(variable, ids, state)});
    } else if (isSaved(variable, /*isState=*/false)) {
      tensors.push_back(whole(variable, state));
    }
  }
  writeSafetensors(file, std::move(tensors));
  forEmbeddings(state, &WholeState::markExported);
}

SavedFiles SavedFiles::at(const fs::path &path) {
  if (!fs::is_directory(path)) return {path, path};
  const fs::path weights = path / kModelFile;
  return {weights, fs::exists(path / kOptimizerFile) ? path / kOptimizerFile : weights};
}

bool SavedFiles::hasStateOf(const plan::Holdings &variables) const {
  if (state != weights || !fs::exists(state)) return state != weights;
  const SafetensorsReader reader(state);
  return std::ranges::any_of(variables, [&](const Holding &variable) {
    return variable.kind() == Holding::STATE && reader.entries().contains(variable.name());
  });
}

void requireLoadable(const SavedFiles &files, const WholeState &state) { openAll(files, state); }

LoadedVariables loadSaved(const SavedFiles &files, WholeState &state) {
  LoadedVariables loaded;
  for (auto &[reader, sources, absent] : openAll(files, state)) {
    if (!absent.empty() && reader.path().filename() == kOptimizerFile)
      fmt::print(stderr, "warning: {} lacks {}, whose values stay\n", reader.path().string(),
                 abridged(absent));
    for (const Source &source : sources) {
      load(source, reader, state, loaded.digest);
      loaded.names.push_back(source.variable->name());
    }
  }
  return loaded;
}

}  // namespace fleet::runtime
