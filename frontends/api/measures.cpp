#include "frontends/api/measures.h"

#include "fleet/evaluation.h"
#include "runtime/base/fail.h"

namespace fleet::frontend {
namespace {

struct NamedMeasure {
  std::string name, kind;
  std::vector<std::string> from;
};

std::string addName(Graph &graph, Builder &b, StringRef stem, Value value) {
  std::string name = graph.uniqueName(stem);
  graph.addName(b.make<NameOp>(name, value, false, nullptr));
  graph.touch();
  return name;
}

std::string nameLastFeed(Graph &graph) {
  FeedOp last;
  graph.source().walk([&](FeedOp feed) {
    // The other functions of an asynchronous job have feeds that no reader fills.
    auto role = feed->getParentOfType<RoleOp>();
    if (feed->getParentOfType<FuncOp>().getName() == kMain &&
        (!role || role.getGroup() == kTrainers))
      last = feed;
  });
  if (!last) fail("the program has no input to feed");
  if (NameOp name = findName(last)) return name.getLabel().str();
  Builder b(last);
  b.setInsertionPointAfter(last);
  return addName(graph, b, "label", last);
}

/// The measures that the module's attributes give.
std::vector<NamedMeasure> measuresIn(Graph &graph) {
  std::vector<NamedMeasure> all;
  if (const std::string accuracy = graph.text(kAccuracyAttr); !accuracy.empty())
    all.push_back({"accuracy", "mean", {accuracy}});
  if (const std::string scores = graph.text(kAucAttr); !scores.empty())
    all.push_back({"auc", "auc", {scores, nameLastFeed(graph)}});
  if (const auto list = graph.source()->getAttrOfType<mlir::ArrayAttr>(kMeasuresAttr)) {
    for (const auto measure : list.getAsRange<mlir::DictionaryAttr>()) {
      const auto from = measure.getAs<mlir::ArrayAttr>("from").getAsValueRange<mlir::StringAttr>();
      all.push_back({measure.getAs<mlir::StringAttr>("name").str(),
                     measure.getAs<mlir::StringAttr>("kind").str(),
                     {from.begin(), from.end()}});
    }
  }
  return all;
}

}  // namespace

int TestFetches::numberOf(StringRef name) {
  if (!llvm::is_contained(names, name)) names.push_back(name.str());
  return static_cast<int>(llvm::find(names, name) - names.begin());
}

void TestFetches::requireFit(const plan::Function &forward) const {
  for (const plan::Measure &measure : measures) {
    if (measure.kind() == "mean") requireNumber(forward.fetches(measure.fetches(0)));
  }
}

TestFetches testFetchesOf(Graph &graph, std::span<const Measure> more) {
  std::vector<NamedMeasure> all = measuresIn(graph);
  std::erase_if(all, [&](const NamedMeasure &own) {
    return std::ranges::count(more, own.name, &Measure::name) > 0;
  });
  for (const Measure &measure : more) {
    NamedMeasure &named = all.emplace_back(NamedMeasure{measure.name, measure.kind});
    for (const Variable &from : measure.from) named.from.push_back(from.name());
  }
  const auto isLoss = [](const NamedMeasure &measure) { return measure.name == "loss"; };
  if (llvm::none_of(all, isLoss) && (graph.trains() || !graph.text(kLossAttr).empty())) {
    all.push_back({"loss", "mean", {nameLoss(graph)}});
    if (const std::string count = graph.text(kCountAttr); !count.empty())
      all.back().from.push_back(count);
  }
  if (all.empty()) fail("the program has no loss and no measure to test; see add_measure()");
  std::ranges::stable_partition(all, isLoss);

  TestFetches test;
  for (const auto &[name, kind, from] : all) {
    std::ignore = metrics::Evaluation(kind, from.size());
    plan::Measure &measure = *test.measures.Add();
    measure.set_name(name);
    measure.set_kind(kind);
    for (const std::string &source : from) measure.add_fetches(test.numberOf(source));
  }
  return test;
}

std::string nameLoss(Graph &graph) {
  if (std::string name = graph.text(kLossAttr); !name.empty()) return name;
  MinimizeOp minimize = graph.findMinimize();
  if (!minimize)
    fail("the program has no 'fleet.minimize', nor a fleet.loss attribute to name its loss");
  Builder b(minimize);
  std::string name = addName(graph, b, "loss", minimize.getLoss());
  graph.setText(kLossAttr, name);
  return name;
}

void requireNumber(const plan::Port &fetch) {
  const auto isOne = [](const plan::Extent &extent) {
    return extent.terms_size() == 1 && extent.terms(0).factor() == 1 &&
           extent.terms(0).dims().empty();
  };
  if (fetch.operand().dtype() != plan::FLOAT32 || !llvm::all_of(fetch.operand().shape(), isOne)) {
    fail("the loss and each mean must be one float, but '{}' is not", fetch.name());
  }
}

}  // namespace fleet::frontend
