#include "fleet/strategy.h"

#include <google/protobuf/reflection.h>
#include <google/protobuf/text_format.h>

#include "frontends/api/graph.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet {
namespace {

namespace pb = google::protobuf;

/// Calls `visit(message, name, member)` for each field of the struct.
template <typename Strategy, typename Visit>
void forEachField(Strategy &s, proto::DistributedStrategy &top, const Visit &visit) {
#define FLEET_FIELD(name) visit(top, #name, s.name)
#define FLEET_CONFIG(config, name) visit(*top.mutable_##config(), #name, s.config.name)
  FLEET_FIELD(amp);
  FLEET_CONFIG(amp_configs, dtype);
  FLEET_CONFIG(amp_configs, init_loss_scaling);
  FLEET_CONFIG(amp_configs, use_dynamic_loss_scaling);
  FLEET_CONFIG(amp_configs, incr_every_n_steps);
  FLEET_CONFIG(amp_configs, decr_every_n_nan_or_inf);
  FLEET_CONFIG(amp_configs, incr_ratio);
  FLEET_CONFIG(amp_configs, decr_ratio);
  FLEET_CONFIG(amp_configs, custom_white_list);
  FLEET_CONFIG(amp_configs, custom_black_list);
  FLEET_CONFIG(amp_configs, custom_black_varnames);
  FLEET_FIELD(recompute);
  FLEET_CONFIG(recompute_configs, checkpoints);
  FLEET_FIELD(gradient_merge);
  FLEET_CONFIG(gradient_merge_configs, k_steps);
  FLEET_CONFIG(gradient_merge_configs, avg);
  FLEET_FIELD(lars);
  FLEET_CONFIG(lars_configs, lars_coeff);
  FLEET_CONFIG(lars_configs, lars_weight_decay);
  FLEET_CONFIG(lars_configs, epsilon);
  FLEET_CONFIG(lars_configs, exclude_from_weight_decay);
  FLEET_FIELD(lamb);
  FLEET_CONFIG(lamb_configs, lamb_weight_decay);
  FLEET_CONFIG(lamb_configs, exclude_from_weight_decay);
  FLEET_FIELD(dgc);
  FLEET_CONFIG(dgc_configs, rampup_begin_step);
  FLEET_CONFIG(dgc_configs, rampup_step);
  FLEET_CONFIG(dgc_configs, sparsity);
  FLEET_FIELD(localsgd);
  FLEET_CONFIG(localsgd_configs, k_steps);
  FLEET_CONFIG(localsgd_configs, begin_step);
  FLEET_FIELD(adaptive_localsgd);
  FLEET_CONFIG(adaptive_localsgd_configs, init_k_steps);
  FLEET_CONFIG(adaptive_localsgd_configs, begin_step);
  FLEET_FIELD(sync_batch_norm);
  FLEET_FIELD(fp16_allreduce);
  FLEET_FIELD(nccl_comm_num);
  FLEET_FIELD(a_sync);
  FLEET_CONFIG(a_sync_configs, k_steps);
  FLEET_CONFIG(a_sync_configs, half_async);
  FLEET_CONFIG(a_sync_configs, max_staleness);
  FLEET_CONFIG(a_sync_configs, max_merge_var_num);
  FLEET_CONFIG(a_sync_configs, send_queue_size);
  FLEET_CONFIG(a_sync_configs, enable_dc_asgd);
  FLEET_CONFIG(a_sync_configs, launch_barrier);
  FLEET_FIELD(hybrid);
  FLEET_FIELD(fuse_all_reduce_ops);
  FLEET_FIELD(fuse_grad_size_in_MB);
  FLEET_FIELD(use_hierarchical_allreduce);
  FLEET_FIELD(slice_var_up);
  FLEET_FIELD(min_block_size);
  FLEET_FIELD(split_method);
  FLEET_FIELD(cudnn_exhaustive_search);
  FLEET_FIELD(conv_workspace_size_limit);
  FLEET_FIELD(sharding);
  FLEET_CONFIG(sharding_configs, sharding_degree);
  FLEET_CONFIG(sharding_configs, stage);
  FLEET_CONFIG(sharding_configs, segment_broadcast_MB);
  FLEET_CONFIG(sharding_configs, mp_degree);
  FLEET_CONFIG(sharding_configs, pp_degree);
  FLEET_CONFIG(sharding_configs, dp_degree);
  FLEET_FIELD(pipeline);
  FLEET_CONFIG(pipeline_configs, accumulate_steps);
  FLEET_CONFIG(pipeline_configs, schedule_mode);
  FLEET_CONFIG(pipeline_configs, stage_ends);
  FLEET_CONFIG(pipeline_configs, micro_batch_size);
  FLEET_FIELD(tensor_parallel);
  FLEET_CONFIG(tensor_parallel_configs, tensor_parallel_degree);
  FLEET_CONFIG(tensor_parallel_configs, parameters);
  FLEET_CONFIG(hybrid_configs, dp_degree);
  FLEET_CONFIG(hybrid_configs, mp_degree);
  FLEET_CONFIG(hybrid_configs, pp_degree);
  FLEET_CONFIG(hybrid_configs, sharding_degree);
  visit(top, "auto", s.auto_plan);
  FLEET_CONFIG(auto_configs, cluster);
  FLEET_CONFIG(auto_configs, batch_size);
  FLEET_CONFIG(auto_configs, seq_len);
  FLEET_CONFIG(auto_configs, allow_lossy);
  FLEET_CONFIG(passes, before_autodiff);
  FLEET_CONFIG(passes, after_autodiff);
  FLEET_CONFIG(passes, after_optimizer);
  FLEET_CONFIG(passes, after_allreduce);
  FLEET_CONFIG(passes, after_split);
#undef FLEET_CONFIG
#undef FLEET_FIELD
}

/// A field of a message, read and written as the struct's types.
class Field {
 public:
  Field(pb::Message &message, const char *name)
      : message_(message),
        reflection_(*message.GetReflection()),
        field_(message.GetDescriptor()->FindFieldByName(name)) {}

  void set(bool value) { reflection_.SetBool(&message_, field_, value); }
  void set(std::optional<bool> value) {
    if (value) set(*value);
  }
  void set(int value) { reflection_.SetInt32(&message_, field_, value); }
  void set(std::int64_t value) { reflection_.SetInt64(&message_, field_, value); }
  void set(double value) { reflection_.SetDouble(&message_, field_, value); }
  void set(const std::string &value) { reflection_.SetString(&message_, field_, value); }
  template <typename T>
  void set(const std::vector<T> &values) {
    reflection_.GetMutableRepeatedFieldRef<T>(&message_, field_).CopyFrom(values);
  }

  void get(bool &value) const { value = reflection_.GetBool(message_, field_); }
  void get(std::optional<bool> &value) const {
    if (reflection_.HasField(message_, field_)) get(value.emplace());
  }
  void get(int &value) const { value = reflection_.GetInt32(message_, field_); }
  void get(std::int64_t &value) const { value = reflection_.GetInt64(message_, field_); }
  void get(double &value) const { value = reflection_.GetDouble(message_, field_); }
  void get(std::string &value) const { value = reflection_.GetString(message_, field_); }
  template <typename T>
  void get(std::vector<T> &values) const {
    values.clear();
    for (const T &value : reflection_.GetRepeatedFieldRef<T>(message_, field_))
      values.push_back(value);
  }

 private:
  pb::Message &message_;
  const pb::Reflection &reflection_;
  const pb::FieldDescriptor *field_;
};

}  // namespace

proto::DistributedStrategy frontend::toProto(const DistributedStrategy &strategy) {
  proto::DistributedStrategy top;
  forEachField(strategy, top, [](pb::Message &message, const char *name, const auto &member) {
    Field(message, name).set(member);
  });
  return top;
}

DistributedStrategy frontend::fromProto(proto::DistributedStrategy top) {
  if (llvm::Error error = passes::checkSupport(top)) throw Error(llvm::toString(std::move(error)));
  DistributedStrategy strategy;
  forEachField(strategy, top, [](pb::Message &message, const char *name, auto &member) {
    Field(message, name).get(member);
  });
  return strategy;
}

void DistributedStrategy::load_from_prototxt(const std::filesystem::path &file) {
  proto::DistributedStrategy top = frontend::toProto(*this);
  if (llvm::Error error = passes::readStrategy(file, top))
    throw Error(llvm::toString(std::move(error)));
  *this = frontend::fromProto(top);
}

void DistributedStrategy::save_to_prototxt(const std::filesystem::path &file) const {
  std::string text;
  pb::TextFormat::PrintToString(frontend::toProto(*this), &text);
  writeFile(file, text);
}

}  // namespace fleet
