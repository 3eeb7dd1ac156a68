#include "runtime/executor/state_file.h"

#include <numeric>

#include "runtime/data/safetensors_stream.h"
#include "runtime/executor/binding.h"
#include "runtime/executor/model_file.h"
#include "runtime/plan/names.h"

namespace fleet::runtime {
namespace {

namespace fs = std::filesystem;
using plan::Holding;
using Verb = Shelf::Verb;
using Entry = SafetensorsReader::Entry;

/// After an embedding's name in a delta: the ids of its rows.
constexpr const char *kChangedSuffix = "@CHANGED";

Shape shapeOf(const Holding &variable) {
  return {variable.shape().begin(), variable.shape().end()};
}

bool isSaved(const Holding &variable, bool isState) {
  return (variable.kind() == Holding::STATE) == isState &&
         variable.name().find(plan::kMergedMark) == std::string::npos;
}

bool hasRows(const Holding &variable) {
  return isSaved(variable, /*isState=*/false) && (variable.embedding() || isHashed(variable));
}

/// Calls `visit` with the first of some rows, and a tensor for them.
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

void tellEmbeddings(WholeState &state, Verb verb) {
  for (const Holding &variable : state.variables()) {
    if (hasRows(variable)) state.tell(variable.name(), verb);
  }
}

std::string nextExportIn(const fs::path &folder, std::string_view kind) {
  requireSavable(folder);
  std::int64_t last = 0;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if ((name.starts_with("base-") || name.starts_with("delta-")) && name.ends_with(".safetensors"))
      last = std::max<std::int64_t>(
          last, std::strtol(name.substr(name.find('-') + 1, 9).c_str(), nullptr, 10));
  }
  return fmt::format("{}-{:06}.safetensors", kind, last + 1);
}

/// How a file has a variable.
struct Source {
  const Holding *variable;
  const Entry *values;
  const Entry *ids;  ///< Null if it has all rows, in order.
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
    if (entry.dtype == dtype && entry.shape == wanted) return;
    fail("{} has '{}' as {} {}, but the program needs {} {}", reader.path().string(), entry.name,
         to_string(entry.dtype), to_string(entry.shape), to_string(dtype), to_string(wanted));
  };
  require(*source.values, toDType(variable.dtype()), shape);
  if (source.ids != nullptr)
    require(*source.ids, DType::Int64, {shape.size() == 2 ? shape[0] : -1});
  return source;
}

void load(const Source &source, SafetensorsReader &reader, WholeState &state) {
  const Holding &variable = *source.variable;
  if (!isHashed(variable) && !source.isDelta) {
    return forPages(variable, [&](std::int64_t first, const Tensor &page) {
      reader.read(*source.values, first, page);
      state.write(variable.name(), first, page);
    });
  }
  if (!source.isDelta && variable.kind() != Holding::STATE)
    state.tell(variable.name(), Verb::Clear);
  const std::int64_t width = widthOf(variable);
  forPages(DType::Float32, source.values->shape[0], width,
           [&](std::int64_t first, const Tensor &rows) {
             const Tensor ids(DType::Int64, {rows.shape()[0]});
             const std::span numbers = ids.values<std::int64_t>();
             std::iota(numbers.begin(), numbers.end(), first);
             if (source.ids != nullptr) reader.read(*source.ids, first, ids);
             reader.read(*source.values, first * width, rows);
             state.writeRows(variable.name(), numbers, rows);
           });
}

}  // namespace

void saveOptimizer(const fs::path &file, WholeState &state) {
  std::vector<StreamedTensor> tensors;
  std::map<std::string, Tensor> ids;
  for (const Holding &variable : state.variables()) {
    if (!isSaved(variable, /*isState=*/true)) continue;
    if (isHashed(variable) && !ids.contains(variable.table())) {
      ids[variable.table()] = tensorOf(state.tell(variable.name(), Verb::ListRows));
      tensors.push_back(streamed(variable.table() + plan::kIdsSuffix, ids[variable.table()]));
    }
    tensors.push_back(isHashed(variable) ? rowsOf(variable, ids[variable.table()], state)
                                         : whole(variable, state));
  }
  writeSafetensors(file, std::move(tensors));
}

void exportBase(const fs::path &folder, WholeState &state,
                const std::function<void(std::string_view)> &save) {
  tellEmbeddings(state, Verb::ListChanged);
  save(nextExportIn(folder, "base"));
  tellEmbeddings(state, Verb::MarkExported);
}

void exportDelta(const fs::path &folder, WholeState &state) {
  const fs::path file = folder / nextExportIn(folder, "delta");
  std::vector<StreamedTensor> tensors;
  for (const Holding &variable : state.variables()) {
    if (hasRows(variable)) {
      const Tensor ids = tensorOf(state.tell(variable.name(), Verb::ListChanged));
      tensors.insert(tensors.end(), {streamed(variable.name() + kChangedSuffix, ids),
                                     rowsOf(variable, ids, state)});
    } else if (isSaved(variable, /*isState=*/false)) {
      tensors.push_back(whole(variable, state));
    }
  }
  writeSafetensors(file, std::move(tensors));
  tellEmbeddings(state, Verb::MarkExported);
}

std::vector<std::string> loadWhole(const fs::path &file, WholeState &state, bool isState) {
  SafetensorsReader reader(file);
  std::vector<Source> sources;
  std::vector<std::string> absent;
  for (const Holding &variable : state.variables()) {
    if (!isSaved(variable, isState)) continue;
    if (const Source source = sourceOf(variable, reader); source.values != nullptr) {
      sources.push_back(source);
    } else {
      absent.push_back(variable.name());
    }
  }
  if (sources.empty() && !absent.empty() && !isState && state.reachesAll())
    fail("{} has none of this model's variables, such as '{}'", file.string(), absent[0]);
  std::vector<std::string> loaded;
  for (const Source &source : sources) {
    load(source, reader, state);
    loaded.push_back(source.variable->name());
  }
  if (!absent.empty())
    fmt::print(stderr, "warning: {} lacks {}, whose values stay\n", file.string(),
               abridged(absent));
  return loaded;
}

}  // namespace fleet::runtime
