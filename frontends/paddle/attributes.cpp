#include "frontends/paddle/attributes.h"

#include <set>

#include "llvm/ADT/STLExtras.h"

namespace fleet::paddle {
namespace {

using Names = std::set<std::string_view>;

// clang-format off
/// Attributes that say where and how Paddle runs an op, or repeat what its inputs say.
const Names kIncidental = {
    // Libraries, memory and places.
    "exhaustive_search", "force_cpu", "force_fp32_output", "fuse_brelu_threshold", "grad_inplace",
    "inplace", "mkldnn_data_type", "overwrite", "place_type", "use_addto", "use_cudnn",
    "use_mkldnn", "workspace_size_MB", "x_data_format", "y_data_format",
    // Servers.
    "entry", "entry_config", "epmap", "height_sections", "is_distributed", "remote_prefetch",
    "slot", "table_class", "table_names", "trainer_id",
    // Notes for a later quantization.
    "out_threshold", "skip_quant", "use_quantizer", "with_quant_attr",
    // The mode and the seed are those of the program that imports the op.
    "fix_seed", "is_test", "seed",
    "in_dtype", "infer_flags", "name", "struct_name"};

/// These attributes change nothing when they are 1. All others change nothing when they are 0 or
/// empty.
const Names kFactors = {
    "Scale_in", "Scale_in_eltwise", "Scale_out", "Scale_weights", "Scale_x", "Scale_y",
    "contextStride", "head_number", "scale_out", "scale_x", "scale_y"};
// clang-format on

}  // namespace

bool hasNoEffect(const OpDesc::Attribute &attribute) {
  const std::string &name = attribute.name();
  if (name.starts_with("op_") || kIncidental.contains(name)) return true;
  if (!attribute.s().empty()) return attribute.s() == "AnyLayout";
  const auto isNeutral = [&](double value) { return value == (kFactors.contains(name) ? 1 : 0); };
  // At most one of the attribute's scalar fields is set, so their sum is its value.
  const double number = static_cast<double>(attribute.l()) + attribute.i() + attribute.f() +
                        attribute.d() + (attribute.b() ? 1 : 0);
  if (!attribute.floats().empty()) return llvm::all_of(attribute.floats(), isNeutral);
  return isNeutral(number) && attribute.ints().empty() && attribute.longs().empty() &&
         attribute.doubles().empty() && attribute.bools().empty() && attribute.texts().empty();
}

}  // namespace fleet::paddle
