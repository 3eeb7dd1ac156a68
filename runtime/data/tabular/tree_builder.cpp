#include <cmath>
#include <deque>
#include <numeric>

#include "fleet/tree.h"
#include "runtime/base/fail.h"

namespace fleet {
namespace {

using Items = std::span<std::int64_t>;
using Point = std::vector<double>;

constexpr int kRounds = 8;

/// Sorts items along the line between two clusters of equal size, as balanced 2-means finds them.
class Clustering {
 public:
  explicit Clustering(const Tensor &vectors)
      : values_(vectors.values<float>()), width_(vectors.shape()[1]), place_(vectors.shape()[0]) {}

  void sort(Items items) {
    const Point centre = meanOf(items);
    const auto distance = [&](std::int64_t item) {
      return std::inner_product(centre.begin(), centre.end(), rowOf(item), 0.0, std::plus(),
                                [](double a, double b) { return (a - b) * (a - b); });
    };
    std::int64_t farthest = std::ranges::max(items, {}, distance);
    sortAlong(items, centre, meanOf({&farthest, 1}));
    for (int round = 0; round < kRounds; ++round) {
      const std::size_t half = items.size() / 2;
      sortAlong(items, meanOf(items.first(half)), meanOf(items.subspan(half)));
    }
  }

 private:
  [[nodiscard]] const float *rowOf(std::int64_t item) const { return &values_[item * width_]; }

  [[nodiscard]] Point meanOf(Items items) const {
    Point mean(width_);
    for (const std::int64_t item : items) {
      for (std::size_t i = 0; i < width_; ++i) mean[i] += rowOf(item)[i];
    }
    for (double &sum : mean) sum /= static_cast<double>(items.size());
    return mean;
  }

  void sortAlong(Items items, const Point &from, Point to) {
    std::ranges::transform(to, from, to.begin(), std::minus());
    for (const std::int64_t item : items)
      place_[item] = std::inner_product(to.begin(), to.end(), rowOf(item), 0.0);
    std::ranges::sort(items, {}, [&](std::int64_t item) { return std::pair(place_[item], item); });
  }

  std::span<const float> values_;
  std::size_t width_;
  std::vector<double> place_;  ///< Each item's position along the line.
};

struct Node {
  Items items;
  std::int64_t layer = 0;
  std::int64_t parent = 0;
  std::vector<std::int64_t> children;
};

Tree tablesOf(const std::deque<Node> &nodes, int children) {
  const std::int64_t depth = nodes.back().layer;
  Tree tree{.travel = Tensor(DType::Int64, {std::ssize(nodes[0].items), depth}),
            .layers = Tensor(DType::Int64, {std::ssize(nodes) - 1, 1}),
            .info = Tensor(DType::Int64, {std::ssize(nodes), 3 + children}),
            .layer_sizes = std::vector<std::int64_t>(depth)};
  for (std::int64_t number = 0; number < std::ssize(nodes); ++number) {
    const Node &node = nodes[number];
    std::int64_t *row = &tree.info.values<std::int64_t>()[number * (3 + children)];
    row[0] = node.children.empty() ? node.items[0] : 0;
    row[1] = node.layer;
    row[2] = node.parent;
    std::ranges::copy(node.children, row + 3);
    if (number == 0) continue;
    tree.layers.values<std::int64_t>()[number - 1] = number;
    ++tree.layer_sizes[node.layer - 1];
    for (const std::int64_t item : node.items)
      tree.travel.values<std::int64_t>()[item * depth + node.layer - 1] = number;
  }
  return tree;
}

}  // namespace

Tree build_tree(const Tensor &vectors, int children) {
  const Shape &shape = vectors.shape();
  if (shape.size() != 2 || shape[0] < 2 || shape[1] < 1)
    fail("a tree needs a vector for each of 2 or more items, not shape {}", to_string(shape));
  if (children < 2) fail("a tree's nodes need 2 or more children, not {}", children);
  const std::span<const float> values = vectors.values<float>();
  const auto bad = std::ranges::find_if(values, [](float x) { return !std::isfinite(x); });
  if (bad != values.end())
    fail("item {} has {} in its vector", (bad - values.begin()) / shape[1], *bad);

  std::vector<std::int64_t> items(shape[0]);
  std::iota(items.begin(), items.end(), 0);
  Clustering clustering(vectors);
  std::deque<Node> nodes = {{.items = items}};
  for (std::int64_t number = 0; number < std::ssize(nodes); ++number) {
    Node &node = nodes[number];
    const std::size_t count = node.items.size();
    if (count == 1) continue;
    clustering.sort(node.items);
    const std::size_t parts = std::min<std::size_t>(children, count);
    for (std::size_t part = 0; part < parts; ++part) {
      const std::size_t begin = count * part / parts;
      node.children.push_back(std::ssize(nodes));
      nodes.push_back(
          {node.items.subspan(begin, count * (part + 1) / parts - begin), node.layer + 1, number});
    }
  }
  return tablesOf(nodes, children);
}

}  // namespace fleet
