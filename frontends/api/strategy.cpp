#include "fleet/strategy.h"

#include <google/protobuf/text_format.h>

#include "frontends/api/graph.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet {
namespace {

#include "frontends/api/strategy_conversions.inc"

}  // namespace

proto::DistributedStrategy frontend::toProto(const DistributedStrategy &strategy) {
  proto::DistributedStrategy message;
  copyFields(strategy, message);
  return message;
}

DistributedStrategy frontend::fromProto(const proto::DistributedStrategy &message) {
  if (llvm::Error error = passes::checkSupport(message))
    throw Error(llvm::toString(std::move(error)));
  DistributedStrategy strategy;
  copyFields(message, strategy);
  return strategy;
}

void DistributedStrategy::load_from_prototxt(const std::filesystem::path &file) {
  proto::DistributedStrategy message = frontend::toProto(*this);
  if (llvm::Error error = passes::readStrategy(file, message))
    throw Error(llvm::toString(std::move(error)));
  *this = frontend::fromProto(message);
}

void DistributedStrategy::save_to_prototxt(const std::filesystem::path &file) const {
  std::string text;
  google::protobuf::TextFormat::PrintToString(frontend::toProto(*this), &text);
  writeFile(file, text);
}

}  // namespace fleet
