#pragma once

#include <span>
#include <utility>

#include "fleet/data_loader.h"

namespace fleet::training {

using Feeds = std::span<const Tensor *const>;

/// A loader's batches as feeds. It can hold those of two steps in a row.
class Batches {
 public:
  Batches(const std::shared_ptr<const Dataset> &data, const DataLoaderOptions &options,
          bool holdsTwo = false) {
    for (int turn = holdsTwo ? 2 : 1; turn > 0; --turn)
      turns_.push_back({DataLoader(data, options)});
  }

  [[nodiscard]] const DataLoader &loader() const { return turns_[0].loader; }
  [[nodiscard]] std::int64_t perPass() const { return loader().steps_per_pass(); }

  Feeds of(std::int64_t number) {
    Turn &turn = turns_[number % turns_.size()];
    if (std::exchange(turn.number, number) == number) return turn.feeds;
    turn.feeds.clear();
    for (const Tensor &tensor : turn.loader.batch(number)) turn.feeds.push_back(&tensor);
    return turn.feeds;
  }

 private:
  struct Turn {
    DataLoader loader;
    std::int64_t number = -1;
    std::vector<const Tensor *> feeds;
  };

  std::vector<Turn> turns_;
};

}  // namespace fleet::training
