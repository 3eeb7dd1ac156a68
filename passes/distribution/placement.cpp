#include "passes/distribution/placement.h"

#include "llvm/Support/xxhash.h"

namespace fleet::passes {

std::string Shard::name(const llvm::Twine &whole) const {
  return block ? (whole + ".block" + llvm::Twine(*block)).str() : whole.str();
}

PayloadAttr Shard::payload(PayloadKind kind) const {
  VarOp var = parameter;
  const std::string whole =
      kind == PayloadKind::Value ? var.getName().str() : gradientName(var.getName());
  return PayloadAttr::get(var.getContext(), name(whole), kind, var.getName(), block);
}

RankedTensorType Shard::cut(RankedTensorType type) const {
  Extents shape = shapeOf(type);
  if (isWhole() || shape != shapeOf(VarOp(parameter).getType())) return type;
  shape[0] = end - begin;
  return tensorType(shape, type.getElementType());
}

Placement place(ArrayRef<VarOp> parameters, const PlacementOptions &options) {
  const int servers = options.servers;
  Placement placement;
  int server = 0;
  for (VarOp parameter : parameters) {
    const RankedTensorType type = parameter.getType();
    const int64_t elements = type.getNumElements();
    const int64_t rows = type.getRank() == 0 ? 1 : type.getDimSize(0);
    const int most = options.staysWhole(parameter) ? 1 : servers;
    auto &shards = placement[parameter.getName()];
    if (parameter.getTable() && most > 1) {
      for (int each = 0; each < servers; ++each)
        shards.push_back({parameter, 0, rows, each, shards.size()});
      continue;
    }
    if (options.hashNames)
      server = static_cast<int>(llvm::xxh3_64bits(parameter.getName()) % servers);
    const int64_t blocks = std::clamp<int64_t>(elements / options.minBlockSize, 1, most);
    const int64_t blockRows =
        llvm::divideCeilSigned(llvm::divideCeilSigned(elements, blocks), elements / rows);
    for (int64_t begin = 0; begin < rows; begin += blockRows) {
      const auto block = blockRows >= rows ? std::nullopt : std::optional<uint64_t>(shards.size());
      shards.push_back({parameter, begin, std::min(rows, begin + blockRows), server, block});
      server = (server + 1) % servers;
    }
  }
  return placement;
}

}  // namespace fleet::passes
