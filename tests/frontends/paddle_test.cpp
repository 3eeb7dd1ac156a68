// Models that Paddle has saved: what they compute, and what is said of damaged ones.

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <unistd.h>

#include <random>

#include "fleet/fleet.h"
#include "frontends/paddle/files/model_files.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;
namespace pb = google::protobuf;
using testing::AllOf;
using testing::HasSubstr;

const std::map<std::string, Tensor> &recorded() {
  static const auto kAll = load_safetensors(FLEET_TEST_REFERENCE "/paddle.safetensors");
  return kAll;
}

std::vector<std::string> caseNames() {
  std::vector<std::string> names;
  for (const auto &[key, tensor] : recorded()) {
    if (key.ends_with("/pdmodel")) names.push_back(key.substr(0, key.find('/')));
  }
  return names;
}

class Paddle : public testing::Test {
 protected:
  Paddle() {
    setenv("FLEET_CACHE_DIR", FLEET_TEST_CACHE, /*replace=*/1);
    fs::create_directories(folder);
  }
  ~Paddle() override { fs::remove_all(folder); }

  void unpack(const std::string &name) {
    for (const fs::path &file : {programFile, weightsFile}) {
      const auto found = recorded().find(name + "/" + file.extension().string().substr(1));
      fs::remove(file);
      if (found == recorded().end()) continue;
      const std::span bytes = found->second.values<std::int32_t>();
      writeFile(file, std::string(bytes.begin(), bytes.end()));
    }
    program.ParseFromString(readFile(programFile));
  }

  void saveProgram() { writeFile(programFile, program.SerializeAsString()); }

  /// An attribute of the first op of this type, which is added if the op lacks it.
  paddle::OpDesc::Attribute &attribute(const std::string &type, const std::string &name) {
    auto &ops = *program.mutable_blocks(0)->mutable_ops();
    paddle::OpDesc &op = *std::ranges::find(ops, type, &paddle::OpDesc::type);
    for (paddle::OpDesc::Attribute &each : *op.mutable_attrs()) {
      if (each.name() == name) return each;
    }
    op.add_attrs()->set_name(name);
    return *op.mutable_attrs()->rbegin();
  }

  /// A refused model leaves nothing in the program.
  std::string refusal(const PaddleOptions &options = {}) {
    const ProgramGuard own({}, {});
    const std::string empty = default_main_program().to_string();
    try {
      std::ignore = import_paddle(folder, options);
    } catch (const Error &error) {
      EXPECT_EQ(default_main_program().to_string(), empty);
      return error.what();
    }
    return "";
  }

  const fs::path folder = fmt::format("{}fleet-paddle-{}", testing::TempDir(), getpid());
  const fs::path programFile = folder / "model.pdmodel";
  const fs::path weightsFile = folder / "model.pdiparams";
  paddle::ProgramDesc program;
};

class PaddleCase : public Paddle, public testing::WithParamInterface<std::string> {
 protected:
  PaddleCase() { unpack(GetParam()); }

  static Feed feed() {
    Feed tensors;
    const std::string prefix = GetParam() + "/feed/";
    for (const auto &[key, tensor] : recorded()) {
      if (key.starts_with(prefix)) tensors[key.substr(prefix.size())] = tensor;
    }
    return tensors;
  }
};

template <typename T>
std::vector<T> elementsOf(const Tensor &tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

TEST_P(PaddleCase, ComputesWhatPaddleDoes) {
  const Scope scope;
  Executor executor(CPUPlace{1}, {.scope = scope});
  const auto [forward, feeds, fetches] = load_inference_model(folder, executor);
  const std::vector<Tensor> results = executor.run(forward, feed(), fetches);
  EXPECT_FALSE(recorded().contains(fmt::format("{}/fetch/{}", GetParam(), results.size())));
  for (std::size_t index = 0; index < results.size(); ++index) {
    const Tensor &wanted = recorded().at(fmt::format("{}/fetch/{}", GetParam(), index));
    EXPECT_EQ(results[index].shape(), wanted.shape()) << index;
    if (wanted.dtype() == DType::Int64) {
      EXPECT_EQ(elementsOf<std::int64_t>(results[index]), elementsOf<std::int64_t>(wanted))
          << index;
      continue;
    }
    EXPECT_THAT(elementsOf<float>(results[index]),
                testing::Pointwise(testing::FloatNear(2e-5), elementsOf<float>(wanted)))
        << index;
  }
  export_onnx(folder / "model.onnx", {feeds.begin(), feeds.end()}, fetches, {forward, scope});
  EXPECT_GT(fs::file_size(folder / "model.onnx"), 0);
}

/// Sets one number or text somewhere in the message to another that is likely to matter.
void mutate(pb::Message &message, std::mt19937 &random, const std::vector<std::string> &texts) {
  const pb::Reflection &access = *message.GetReflection();
  std::vector<const pb::FieldDescriptor *> fields;
  access.ListFields(message, &fields);
  if (fields.empty()) return;
  const pb::FieldDescriptor *field = fields[random() % fields.size()];
  if (field->is_repeated()) {
    const int count = access.FieldSize(message, field);
    const int index = static_cast<int>(random() % count);
    if (field->message_type() != nullptr && random() % 16 > 0)
      return mutate(*access.MutableRepeatedMessage(&message, field, index), random, texts);
    access.SwapElements(&message, field, index, count - 1);
    if (random() % 4 > 0) access.RemoveLast(&message, field);
    if (random() % 4 == 0 || field->message_type() != nullptr) return;
  } else if (field->message_type() != nullptr) {
    return mutate(*access.MutableMessage(&message, field), random, texts);
  }
  constexpr auto kNumbers = std::to_array<std::int64_t>(
      {0, 1, -1, 2, -2, 3, 5, 64, 70'000, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN});
  const std::int64_t number = kNumbers[random() % kNumbers.size()];
  pb::UnknownFieldSet edit;
  if (field->cpp_type() == pb::FieldDescriptor::CPPTYPE_STRING) {
    edit.AddLengthDelimited(field->number(), texts[random() % texts.size()]);
  } else if (field->cpp_type() == pb::FieldDescriptor::CPPTYPE_FLOAT) {
    edit.AddFixed32(field->number(),
                    std::bit_cast<std::uint32_t>(number == 5 ? NAN : static_cast<float>(number)));
  } else {
    edit.AddVarint(field->number(), number);
  }
  std::string wire;
  edit.SerializeToString(&wire);
  message.MergeFromString(wire);
}

/// FLEET_MUTANTS sets their number.
TEST_P(PaddleCase, IsImportedOrRefusedAfterAnyChange) {
  fs::remove(weightsFile);  // So that parameters can change their shapes.
  const paddle::ProgramDesc original = program;
  std::vector<std::string> texts = {"", "SAME", "NHWC"};
  for (const paddle::VarDesc &var : original.blocks(0).vars()) texts.push_back(var.name());
  for (const paddle::OpDesc &op : original.blocks(0).ops()) texts.push_back(op.type());
  const char *stated = std::getenv("FLEET_MUTANTS");
  const int mutants = stated != nullptr ? std::stoi(stated) : 100;
  int refused = 0;
  for (int seed = 0; seed < mutants; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    program = original;
    for (int edit = 0; edit <= seed % 4; ++edit)
      mutate(*program.mutable_blocks(seed % program.blocks_size()), random, texts);
    saveProgram();
    refused += refusal().empty() ? 0 : 1;
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, mutants);
}

INSTANTIATE_TEST_SUITE_P(, PaddleCase, testing::ValuesIn(caseNames()),
                         [](const auto &info) { return info.param; });

TEST_F(Paddle, ListsAllUnknownOps) {
  unpack("norms");
  for (const char *type : {"where_index", "unique", "where_index"})
    program.mutable_blocks(0)->add_ops()->set_type(type);
  saveProgram();
  EXPECT_THAT(
      refusal(),
      testing::EndsWith("model.pdmodel has ops that Fleet cannot import: unique, where_index"));
}

TEST_F(Paddle, RefusesWhatItWouldNotHonour) {
  const auto expectRefusal = [&](const std::string &name, const std::function<void()> &edit,
                                 const std::string &cause) {
    unpack(name);
    edit();
    saveProgram();
    EXPECT_THAT(refusal(), HasSubstr(cause));
  };
  expectRefusal(
      "norms", [&] { attribute("batch_norm", "fuse_with_relu").set_b(true); },
      "attribute 'fuse_with_relu' is set");
  expectRefusal(
      "products", [&] { attribute("matmul", "head_number").set_i(2); },
      "attribute 'head_number' is set");
  expectRefusal(
      "lod", [&] { attribute("sequence_conv", "contextStride").set_i(2); },
      "attribute 'contextStride' is set");
  expectRefusal(
      "convolutions", [&] { attribute("conv2d", "fuse_activation").set_s("relu"); },
      "attribute 'fuse_activation' is set");
  expectRefusal(
      "pooling", [&] { attribute("pool2d", "pooling_type").set_s("lp"); },
      "pooling_type cannot be 'lp'");
  // With ceil_mode, windows of 3 begin at 0, 4 and 8 of 8 rows.
  expectRefusal(
      "pooling", [&] { attribute("pool2d", "strides").set_ints(0, 4); }, "wholly in the padding");
  expectRefusal(
      "picking", [&] { attribute("pad3d", "paddings").set_ints(0, 3); }, "cannot pad 3 positions");
  expectRefusal(
      "norms",
      [&] {
        for (paddle::OpDesc &op : *program.mutable_blocks(0)->mutable_ops()) {
          if (op.type() != "batch_norm") continue;
          paddle::OpDesc::Slot &slot = *op.add_inputs();
          slot.set_name("Mask");
          slot.add_arguments("x0");
        }
      },
      "input Mask is not supported");
}

TEST_F(Paddle, RefusesToCountTheElementsOfAWidenedZero) {
  unpack("norms");
  auto &ops = *program.mutable_blocks(0)->mutable_ops();
  const auto fetch = std::ranges::find(ops, "fetch", &paddle::OpDesc::type);
  const std::string added = R"(
    ops { type: "fill_constant" outputs { name: "Out" arguments: "zero" }
          attrs { name: "shape" longs: 1 } attrs { name: "dtype" i: 5 }
          attrs { name: "value" f: 0 } }
    ops { type: "reduce_max" inputs { name: "X" arguments: "x0" }
          outputs { name: "Out" arguments: "top" } attrs { name: "reduce_all" b: true } }
    ops { type: "select_input" inputs { name: "X" arguments: ["zero", "x0"] }
          inputs { name: "Mask" arguments: "top" } outputs { name: "Out" arguments: "either" } }
    ops { type: "exp" inputs { name: "X" arguments: "either" }
          outputs { name: "Out" arguments: "ones" } }
    ops { type: "reduce_sum" inputs { name: "X" arguments: "ones" }
          outputs { name: "Out" arguments: "sum" } attrs { name: "reduce_all" b: true } })";
  fetch->mutable_inputs(0)->set_arguments(0, "sum");
  pb::TextFormat::Parser parser;
  parser.AllowPartialMessage(true);
  ASSERT_TRUE(parser.MergeFromString(added, program.mutable_blocks(0)));
  saveProgram();
  EXPECT_THAT(refusal(), HasSubstr("export it with zeros of the larger shape"));
  ops.rbegin()->mutable_inputs(0)->set_arguments(0, "either");
  saveProgram();
  EXPECT_EQ(refusal(), "");
}

TEST_F(Paddle, NamesATruncatedFile) {
  for (const fs::path &file : {programFile, weightsFile}) {
    unpack("norms");
    for (auto size = fs::file_size(file) * 3 / 4; size > 0; size /= 3) {
      fs::resize_file(file, size);
      EXPECT_THAT(refusal(), AllOf(HasSubstr(file.string()), HasSubstr("is truncated"))) << size;
    }
  }
}

TEST_F(Paddle, NamesTheParametersOfAnotherModel) {
  unpack("convolutions");
  const std::string other = readFile(weightsFile);
  unpack("norms");
  writeFile(weightsFile, readFile(weightsFile) + other);
  EXPECT_THAT(refusal(), HasSubstr("model.pdiparams does not belong to the program"));
  writeFile(weightsFile, other);
  EXPECT_THAT(refusal(),
              AllOf(HasSubstr("does not belong"), HasSubstr("'batch_norm2d_0.b_0' is [4]")));
}

TEST_F(Paddle, NamesAMissingParameter) {
  unpack("norms");
  fs::remove(weightsFile);
  const ProgramGuard own({}, {});
  std::ignore = import_paddle(folder / "model");
  EXPECT_THAT([&] { Executor(CPUPlace{1}, {.scope = Scope()}).run(default_startup_program()); },
              testing::ThrowsMessage<Error>(HasSubstr(weightsFile.string())));
  fs::rename(programFile, folder / "__model__");
  EXPECT_THAT(refusal(), HasSubstr("parameter 'batch_norm2d_0.b_0' is missing"));
}

TEST_F(Paddle, RefusesAShapeThatDoesNotFit) {
  unpack("norms");
  EXPECT_THAT(refusal({.input_shapes = {{"y", {4}}}}), HasSubstr("has no input 'y'"));
  EXPECT_THAT(refusal({.input_shapes = {{"x0", {4, 3}}}}), HasSubstr("cannot be [4, 3]"));
}

TEST_F(Paddle, AnImportedModelLearns) {
  for (const std::string name :
       {"convolutions", "norms", "lod", "recurrence", "rnn", "transformer"}) {
    unpack(name);
    const ProgramGuard own({}, {});
    const PaddleModel model = import_paddle(folder, {.max_length = 5});
    Variable loss = layers::fill_constant({}, 0);
    for (const Variable &output : model.outputs) loss = loss + layers::mean(layers::square(output));
    optimizer::SGD(0.01).minimize(loss);
    Executor executor(CPUPlace{1}, {.scope = Scope()});
    executor.run(default_startup_program());
    Feed feed;
    for (const Variable &input : model.inputs)
      feed[input.name()] = recorded().at(name + "/feed/" + input.name());
    std::vector<float> losses(30);
    for (float &each : losses) each = executor.run(default_main_program(), feed, {loss})[0].item();
    EXPECT_LT(losses.back(), 0.99 * losses.front()) << name;
  }
}

}  // namespace
}  // namespace fleet
