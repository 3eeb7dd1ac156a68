#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "fleet/scope.h"
#include "runtime/base/fail.h"
#include "runtime/plan/plan.pb.h"
#include "runtime/tables/row_store.h"

namespace fleet::runtime {

/// The blocks of one parameter, and which of them has an id.
class Shards {
 public:
  Shards(const plan::Job &job, std::string_view variable) {
    for (const plan::Block &block : job.blocks()) {
      if (block.variable() == variable) blocks_.push_back(block);
    }
    if (blocks_.empty()) fail("no server holds '{}'", variable);
    isHashed_ = blocks_[0].kind() == plan::Block::HASHED;
    for (const plan::Block &block : blocks_) ends_.push_back(block.end());
  }

  [[nodiscard]] const std::vector<plan::Block> &blocks() const { return blocks_; }
  [[nodiscard]] bool isHashed() const { return isHashed_; }

  /// The index of the block that has `id`, or the number of blocks if none has it.
  [[nodiscard]] std::size_t blockOf(std::int64_t id) const {
    const auto bits = static_cast<std::uint64_t>(id);
    if (isHashed_) return id == kNoId ? ends_.size() : bits % ends_.size();
    return std::ranges::upper_bound(ends_, bits) - ends_.begin();
  }

  [[nodiscard]] bool isOn(int server, std::int64_t id) const {
    const std::size_t block = blockOf(id);
    return block < ends_.size() && blocks_[block].server() == server;
  }

 private:
  std::vector<plan::Block> blocks_;
  std::vector<std::uint64_t> ends_;
  bool isHashed_ = false;
};

/// A block's elements in `whole`, which is its parameter.
[[nodiscard]] inline std::span<float> partOf(const Tensor &whole, const plan::Block &block) {
  if (whole.numel() < block.end() * block.width())
    fail("variable '{}' has shrunk to {}", block.variable(), to_string(whole.shape()));
  return whole.values<float>().subspan(block.begin() * block.width(),
                                       (block.end() - block.begin()) * block.width());
}

[[nodiscard]] inline Tensor &variableIn(Scope &scope, std::string_view name) {
  Tensor *variable = scope.find_var(name);
  if (variable == nullptr)
    fail("variable '{}' is not in the scope; run the startup program first", name);
  return *variable;
}

}  // namespace fleet::runtime
