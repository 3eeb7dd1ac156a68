// Python's DistributedStrategy is the protobuf message, so it has every one of Paddle's fields.

#include <google/protobuf/reflection.h>
#include <google/protobuf/text_format.h>

#include "frontends/api/graph.h"
#include "frontends/python/define.h"
#include "passes/pipeline/degrees.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet::python {
namespace {

namespace pb = google::protobuf;
using Message = proto::DistributedStrategy;

/// Calls `visit` with a value of the type that a field of numbers or text has.
template <typename Visit>
auto withType(const pb::FieldDescriptor &field, const Visit &visit) {
  switch (field.cpp_type()) {
    case pb::FieldDescriptor::CPPTYPE_BOOL:
      return visit(false);
    case pb::FieldDescriptor::CPPTYPE_INT64:
      return visit(std::int64_t{});
    case pb::FieldDescriptor::CPPTYPE_FLOAT:
      return visit(0.F);
    case pb::FieldDescriptor::CPPTYPE_DOUBLE:
      return visit(0.0);
    case pb::FieldDescriptor::CPPTYPE_STRING:
      return visit(std::string());
    default:
      return visit(0);
  }
}

const pb::FieldDescriptor &fieldOf(const pb::Message &message, const std::string &name) {
  if (const pb::FieldDescriptor *field = message.GetDescriptor()->FindFieldByName(name))
    return *field;
  throw nb::attribute_error(
      fmt::format("{} has no field '{}'", message.GetDescriptor()->name(), name).c_str());
}

nb::object getField(const pb::Message &message, const pb::FieldDescriptor &field) {
  const pb::Reflection &access = *message.GetReflection();
  if (const pb::Descriptor *type = field.message_type()) {
    nb::dict entries;
    for (int index = 0; index < type->field_count(); ++index)
      entries[type->field(index)->name().c_str()] =
          getField(access.GetMessage(message, &field), *type->field(index));
    return entries;
  }
  return withType(field, [&]<typename T>(const T &) {
    if (field.is_repeated()) {
      const auto values = access.GetRepeatedFieldRef<T>(message, &field);
      std::vector<T> list;
      list.reserve(values.size());
      for (int index = 0; index < values.size(); ++index) list.push_back(values.Get(index));
      return nb::cast(list);
    }
    if constexpr (std::same_as<T, bool>) return nb::cast(access.GetBool(message, &field));
    if constexpr (std::same_as<T, std::int64_t>) return nb::cast(access.GetInt64(message, &field));
    if constexpr (std::same_as<T, float>) return nb::cast(access.GetFloat(message, &field));
    if constexpr (std::same_as<T, double>) return nb::cast(access.GetDouble(message, &field));
    if constexpr (std::same_as<T, std::string>) return nb::cast(access.GetString(message, &field));
    return nb::cast(field.enum_type() != nullptr ? access.GetEnumValue(message, &field)
                                                 : access.GetInt32(message, &field));
  });
}

/// A dict changes only the fields that it names.
void setField(pb::Message &message, const pb::FieldDescriptor &field, nb::handle value) {
  const pb::Reflection &access = *message.GetReflection();
  constexpr const char *kTitle = "DistributedStrategy";
  const std::string &name = field.name();
  if (field.message_type() != nullptr) {
    if (!nb::isinstance<nb::dict>(value)) refuseArgument(kTitle, name.c_str(), "a dict", value);
    pb::Message &inner = *access.MutableMessage(&message, &field);
    for (const auto [key, entry] : nb::borrow<nb::dict>(value))
      setField(inner, fieldOf(inner, nb::str(key).c_str()), entry);
    return;
  }
  withType(field, [&]<typename T>(T one) {
    if (field.is_repeated()) {
      std::vector<T> list;
      if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value))
        refuseArgument(kTitle, name.c_str(), "a list", value);
      for (const nb::handle item : value) {
        if (!nb::try_cast(nb::isinstance<Variable>(item) ? item.attr("name") : nb::borrow(item),
                          one))
          refuseArgument(kTitle, name.c_str(), expectation<T>(), item, /*isItem=*/true);
        list.push_back(one);
      }
      return access.GetMutableRepeatedFieldRef<T>(&message, &field).CopyFrom(list);
    }
    // Paddle ignores a switch that is set to 1, so neither meaning of that is safe.
    if (field.containing_type() == Message::descriptor() && !nb::try_cast(value, one))
      refuseArgument(kTitle, name.c_str(), expectation<T>(), value);
    one = convertOrRefuse<T>(kTitle, name.c_str(), value);
    if constexpr (std::same_as<T, bool>) access.SetBool(&message, &field, one);
    if constexpr (std::same_as<T, std::int64_t>) access.SetInt64(&message, &field, one);
    if constexpr (std::same_as<T, float>) access.SetFloat(&message, &field, one);
    if constexpr (std::same_as<T, double>) access.SetDouble(&message, &field, one);
    if constexpr (std::same_as<T, std::string>) access.SetString(&message, &field, one);
    if constexpr (std::same_as<T, int>)
      field.enum_type() != nullptr ? access.SetEnumValue(&message, &field, one)
                                   : access.SetInt32(&message, &field, one);
  });
}

std::string textOf(const Message &message) {
  std::string text;
  pb::TextFormat::PrintToString(message, &text);
  return text;
}

void bindTranspiler(nb::module_ &m) {
#define FLEET_FIELD(name) def_rw(#name, &Type::name)
  {
    using Type = DistributeTranspilerConfig;
    nb::class_<Type>(m, "DistributeTranspilerConfig")
        .def(nb::init<>())
        .FLEET_FIELD(slice_var_up)
        .FLEET_FIELD(split_method)
        .FLEET_FIELD(min_block_size)
        .FLEET_FIELD(enable_dc_asgd)
        .FLEET_FIELD(wait_port)
        .FLEET_FIELD(sync_mode)
        .FLEET_FIELD(runtime_split_send_recv)
        .FLEET_FIELD(completely_not_async)
        .FLEET_FIELD(half_async)
        .FLEET_FIELD(geo_sgd_mode)
        .FLEET_FIELD(geo_sgd_need_push_nums)
        .FLEET_FIELD(use_hierarchical_allreduce);
  }
  {
    using Type = TrainerRuntimeConfig;
    nb::class_<Type>(m, "TrainerRuntimeConfig")
        .def(nb::init<>())
        .FLEET_FIELD(communicator_max_merge_var_num)
        .FLEET_FIELD(communicator_send_queue_size)
        .FLEET_FIELD(max_staleness);
  }
  {
    using Type = BuildStrategy;
    nb::class_<Type>(m, "BuildStrategy")
        .def(nb::init<>())
        .FLEET_FIELD(fuse_all_reduce_ops)
        .FLEET_FIELD(sync_batch_norm)
        .FLEET_FIELD(nccl_comm_num);
  }
#undef FLEET_FIELD
  constexpr auto kOwn = nb::rv_policy::reference_internal;
  nb::class_<TranspilerStrategy>(m, "TranspilerStrategy")
      .def("get_program_config", &TranspilerStrategy::get_program_config, kOwn)
      .def("set_program_config", &TranspilerStrategy::set_program_config, "config"_a)
      .def("get_trainer_runtime_config", &TranspilerStrategy::get_trainer_runtime_config, kOwn)
      .def("set_trainer_runtime_config", &TranspilerStrategy::set_trainer_runtime_config,
           "config"_a)
      .def("get_build_strategy", &TranspilerStrategy::get_build_strategy, kOwn)
      .def("set_build_strategy", &TranspilerStrategy::set_build_strategy, "config"_a);
  nb::class_<StrategyFactory>(m, "StrategyFactory")
      .def_static("create_sync_strategy", StrategyFactory::create_sync_strategy)
      .def_static("create_half_async_strategy", StrategyFactory::create_half_async_strategy)
      .def_static("create_async_strategy", StrategyFactory::create_async_strategy)
      .def_static("create_geo_strategy", StrategyFactory::create_geo_strategy,
                  "update_frequency"_a = 100)
      .def_static("create_strategy", StrategyFactory::create_strategy, "mode"_a);
}

}  // namespace

DistributedStrategy toStrategy(nb::handle strategy) {
  if (strategy.is_none()) return {};
  if (nb::isinstance<Message>(strategy)) return frontend::fromProto(nb::cast<Message>(strategy));
  if (nb::isinstance<TranspilerStrategy>(strategy)) return nb::cast<TranspilerStrategy>(strategy);
  if (nb::isinstance<DistributeTranspilerConfig>(strategy))
    return nb::cast<DistributeTranspilerConfig>(strategy);
  refuseArgument("compile", "strategy",
                 "a DistributedStrategy, a DistributeTranspilerConfig or one of StrategyFactory's",
                 strategy);
}

void bindStrategies(nb::module_ m) {
  m.def(
      "mesh_for",
      [](nb::handle strategy, int trainers) {
        llvm::Expected<ir::Mesh> mesh =
            passes::meshFor(frontend::toProto(toStrategy(strategy)), trainers);
        if (!mesh) throw Error(llvm::toString(mesh.takeError()));
        return std::tuple(mesh->pipeline(), mesh->sizeOf(ir::kDataAxis), mesh->sharding(),
                          mesh->tensor());
      },
      "strategy"_a.none(), "trainers"_a,
      "The degrees of pipeline, data, sharded and tensor parallelism. Ranks count through the last "
      "first.");
  nb::class_<Message>(m, "DistributedStrategy")
      .def(nb::init<>())
      .def(nb::init<const Message &>(), "other"_a)
      .def("__getattr__",
           [](const Message &self, const std::string &name) {
             return nb::borrow<nb::any>(getField(self, fieldOf(self, name)));
           })
      .def(
          "__setattr__",
          [](Message &self, const std::string &name, nb::handle value) {
            Message changed = self;
            setField(changed, fieldOf(self, name), value);
            if (llvm::Error error = passes::checkSupport(changed))
              throw Error(llvm::toString(std::move(error)));
            self = changed;
          },
          "name"_a, "value"_a.none())
      .def(
          "load_from_prototxt",
          [](Message &self, const Path &file) {
            if (llvm::Error error = passes::readStrategy(file, self))
              throw Error(llvm::toString(std::move(error)));
          },
          "pb_file"_a)
      .def(
          "save_to_prototxt",
          [](const Message &self, const Path &file) { writeFile(file, textOf(self)); }, "output"_a)
      .def("__repr__", textOf);
  bindTranspiler(m);
}

}  // namespace fleet::python
