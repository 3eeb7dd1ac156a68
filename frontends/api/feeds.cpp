#include "frontends/api/feeds.h"

namespace fleet::frontend {

FeedOp findFeed(const Graph &graph, StringRef name) {
  NameOp known = graph.findName(name);
  FeedOp input = known ? known.getValue().getDefiningOp<FeedOp>() : nullptr;
  if (input) return input;
  // An inference model keeps only the names of its fetches, and a list's name is that of its rows.
  graph.source().walk([&](FeedOp feed) {
    if (feed.getLabel() == name) input = feed;
    return input ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  });
  return input;
}

Shape declaredShapeOf(FeedOp feed) {
  Shape shape(feed.getType().getShape().begin(), feed.getType().getShape().end());
  std::ranges::replace(shape, mlir::ShapedType::kDynamic, -1);
  return shape;
}

}  // namespace fleet::frontend
