#include "frontends/paddle/files/blocks.h"

#include <map>
#include <set>

#include "runtime/base/fail.h"

namespace fleet::paddle {
namespace {

/// A batch norm's statistics are the layer's own concern.
bool isStatistic(const OpDesc::Slot &slot) {
  return slot.name() == "MeanOut" || slot.name() == "VarianceOut";
}

/// Finds what the fetches need, without regard to the order of the ops.
class Needs {
 public:
  explicit Needs(const ProgramDesc &program) {
    std::vector<const OpDesc *> owners(program.blocks_size());
    for (int block = 0; block < program.blocks_size(); ++block) {
      for (const OpDesc &op : program.blocks(block).ops()) {
        owner_[&op] = owners[block];
        if (const std::optional<int> body = bodyOf(op)) {
          owners[*body] = &op;
        } else if (block == 0 || owners[block] != nullptr) {
          add(op);
        }
      }
    }
    while (!pending_.empty()) {
      const OpDesc *op = pending_.back();
      pending_.pop_back();
      if (op != nullptr && ops_.insert(op).second) visit(*op);
    }
  }

  [[nodiscard]] bool has(const OpDesc &op) const { return ops_.contains(&op); }
  [[nodiscard]] bool hasWritten(const std::string &name) const {
    return names_.contains(name) && writers_.contains(name);
  }

 private:
  void add(const OpDesc &op) {
    if (op.type() == "feed" || op.type() == "fetch" || op.outputs().empty())
      pending_.push_back(&op);
    for (const OpDesc::Slot &slot : op.outputs()) {
      if (isStatistic(slot)) continue;
      for (const std::string &name : slot.arguments()) writers_[name].push_back(&op);
    }
  }

  void visit(const OpDesc &op) {
    pending_.push_back(owner_.at(&op));
    for (const OpDesc::Slot &slot : op.inputs()) {
      if (bodyOf(op) && !slot.name().starts_with("Cond")) continue;
      for (const std::string &name : slot.arguments()) {
        const auto writers = writers_.find(name);
        if (names_.insert(name).second && writers != writers_.end())
          pending_.insert(pending_.end(), writers->second.begin(), writers->second.end());
      }
    }
  }

  std::map<const OpDesc *, const OpDesc *> owner_;
  std::map<std::string, std::vector<const OpDesc *>> writers_;
  std::vector<const OpDesc *> pending_;
  std::set<const OpDesc *> ops_;
  std::set<std::string> names_;
};

}  // namespace

std::optional<int> bodyOf(const OpDesc &op) {
  for (const OpDesc::Attribute &each : op.attrs()) {
    if (each.name() == "sub_block") return each.block();
  }
  return std::nullopt;
}

void numberOps(ProgramDesc &program, const std::string &file) {
  std::vector<int> depths(program.blocks_size());
  int number = 0;
  for (int block = 0; block < program.blocks_size(); ++block) {
    for (OpDesc &op : *program.mutable_blocks(block)->mutable_ops()) {
      op.set_number(++number);
      const std::optional<int> body = bodyOf(op);
      if (!body) continue;
      if (*body <= block || *body >= program.blocks_size() || depths[*body] > 0)
        fail("{} is damaged: block {} cannot be the body of op {}", file, *body, number);
      depths[*body] = depths[block] + 1;
      if (depths[*body] > kDeepestBlock)
        fail("{} nests over {} blocks, at op {}", file, kDeepestBlock, number);
    }
  }
}

void dropUnneeded(ProgramDesc &program) {
  const Needs needs(program);
  for (BlockDesc &block : *program.mutable_blocks()) {
    google::protobuf::RepeatedPtrField<OpDesc> kept;
    for (const OpDesc &op : block.ops()) {
      if (needs.has(op)) *kept.Add() = op;
    }
    for (OpDesc &op : kept) {
      if (!bodyOf(op)) continue;
      for (OpDesc::Slot &slot : *op.mutable_outputs()) {
        // Paddle lists them in an order that changes from run to run.
        const std::set<std::string> all(slot.arguments().begin(), slot.arguments().end());
        slot.clear_arguments();
        for (const std::string &name : all) {
          if (needs.hasWritten(name)) slot.add_arguments(name);
        }
      }
    }
    block.mutable_ops()->Swap(&kept);
  }
}

}  // namespace fleet::paddle
