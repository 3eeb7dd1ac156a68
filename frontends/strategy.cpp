#include "fleet/strategy.h"

#include <google/protobuf/text_format.h>

#include "frontends/graph.h"
#include "runtime/fail.h"
#include "runtime/files.h"

namespace fleet {

proto::DistributedStrategy frontend::toProto(const DistributedStrategy &strategy) {
  proto::DistributedStrategy message;
  message.set_a_sync(strategy.a_sync);
  message.set_fuse_all_reduce_ops(strategy.fuse_all_reduce_ops);
  message.set_slice_var_up(strategy.slice_var_up);
  message.set_min_block_size(strategy.min_block_size);
  return message;
}

void DistributedStrategy::load_from_prototxt(const std::filesystem::path &file) {
  proto::DistributedStrategy message = frontend::toProto(*this);
  if (llvm::Error error = passes::readStrategy(file, message)) {
    throw Error(llvm::toString(std::move(error)));
  }
  a_sync = message.a_sync() || message.a_sync_configs().k_steps() > 0;
  fuse_all_reduce_ops = message.fuse_all_reduce_ops();
  slice_var_up = message.slice_var_up();
  min_block_size = message.min_block_size();
}

void DistributedStrategy::save_to_prototxt(const std::filesystem::path &file) const {
  std::string text;
  google::protobuf::TextFormat::PrintToString(frontend::toProto(*this), &text);
  writeFile(file, text);
}

}  // namespace fleet
