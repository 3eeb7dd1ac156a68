#include "passes/distribution/placement.h"

namespace fleet::passes {

RankedTensorType Shard::cut(RankedTensorType type) const {
  Extents shape = shapeOf(type);
  if (isWhole() || shape != shapeOf(VarOp(parameter).getType())) return type;
  shape[0] = end - begin;
  return tensorType(shape, type.getElementType());
}

Placement placeRoundRobin(ArrayRef<VarOp> parameters, int servers, int64_t minBlockSize) {
  Placement placement;
  int server = 0;
  for (VarOp parameter : parameters) {
    const RankedTensorType type = parameter.getType();
    const int64_t elements = type.getNumElements();
    const int64_t rows = type.getRank() == 0 ? 1 : type.getDimSize(0);
    const int64_t blocks = std::clamp<int64_t>(elements / minBlockSize, 1, servers);
    const int64_t blockRows =
        llvm::divideCeilSigned(llvm::divideCeilSigned(elements, blocks), elements / rows);
    auto &shards = placement[parameter.getName()];
    for (int64_t begin = 0; begin < rows; begin += blockRows) {
      const std::string suffix = blockRows >= rows ? "" : ".block" + std::to_string(shards.size());
      shards.push_back({parameter, begin, std::min(rows, begin + blockRows), server, suffix});
      server = (server + 1) % servers;
    }
  }
  return placement;
}

}  // namespace fleet::passes
