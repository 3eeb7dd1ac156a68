// The loader of plans, and what sizes a plan's memory. A plan holds machine code, so none is run.

#include "runtime/base/sealed.h"
#include "runtime/communication/communication.h"
#include "runtime/core/arena.h"
#include "runtime/core/executable.h"
#include "runtime/plan/plan_file.h"
#include "tests/fuzz/fakes.h"

namespace fleet::fuzz {
namespace {

namespace pb = google::protobuf;

constexpr runtime::Seal kSeal{"plan", 1};

void prepare(const plan::Function &function) {
  for (const plan::Port &feed : function.feeds()) static_cast<void>(runtime::declaredShape(feed));
  for (const plan::Step &step : function.steps()) static_cast<void>(runtime::communicates(step));
  const runtime::Sizes sizes{.batch = 3, .globalBatch = 8, .batchOffset = 2};
  const runtime::ArenaLayout layout = runtime::layOutArena(function, sizes);
  for (int index = 0; index < function.buffers_size(); ++index) {
    const plan::Buffer &buffer = function.buffers(index);
    if (buffer.storage_case() != plan::Buffer::STORAGE_NOT_SET) continue;
    const std::size_t bytes = std::max<std::int64_t>(sizes.of(buffer.bytes()), 0);
    require(bytes <= layout.bytes && layout.offsets[index] <= layout.bytes - bytes,
            "a buffer lies in the arena");
  }
}

void load(std::string_view bytes) {
  const plan::Plan plan = runtime::loadPlan(asFile(bytes));
  const auto prepareRole = [](const plan::Role &role) {
    prepare(role.startup());
    prepare(role.main());
  };
  prepareRole(plan.trainer());
  prepare(plan.test());
  for (int server = 0; server < plan.job().servers(); ++server) prepareRole(plan.servers(server));
}

struct Number {
  pb::Message *message;
  const pb::FieldDescriptor *field;
};

/// Lists the integers and enums, set or not, of `message` and all that it holds.
void listNumbers(pb::Message &message, std::vector<Number> &numbers) {
  const pb::Reflection &access = *message.GetReflection();
  for (int index = 0; index < message.GetDescriptor()->field_count(); ++index) {
    const pb::FieldDescriptor *field = message.GetDescriptor()->field(index);
    if (field->message_type() == nullptr) {
      if (field->cpp_type() <= pb::FieldDescriptor::CPPTYPE_UINT64 || field->enum_type() != nullptr)
        numbers.push_back({&message, field});
    } else if (field->is_repeated()) {
      for (int each = 0; each < access.FieldSize(message, field); ++each)
        listNumbers(*access.MutableRepeatedMessage(&message, field, each), numbers);
    } else if (access.HasField(message, field)) {
      listNumbers(*access.MutableMessage(&message, field), numbers);
    }
  }
}

plan::Plan makePlan() {
  const std::string function = R"({
    buffers { bytes { terms { factor: 8 dims: [BATCH, LENGTH0] } } }
    buffers { bytes { terms { factor: 4 dims: GLOBAL_BATCH } terms { factor: 64 } } }
    buffers { variable { name: 'w' shape: [2, 3] } }
    buffers { constant: 'abcd' }
    buffers { window: true }
    feeds { name: 'x' operand { dtype: INT64 shape { terms { factor: 1 dims: BATCH } } } }
    steps { inputs {} outputs { buffer: 1 offset: 4 } launch { partials {} range { terms {} } } }
    steps { inputs { buffer: 3 } branch { then_steps { inputs { buffer: 2 } send { end: 1 } } } }
    steps { scan { carries { before: 4 after: 4 } slices { window: 4 } body { inputs {} copy {} } } }
    fetches { operand { buffer: 1 } }
    kernels { name: 'k' object: 'ELF' }
  })";
  return parse<plan::Plan>(
      fmt::format("job {{ trainers: 2 servers: 1 blocks {{ variable: 'w' end: 2 }} }}"
                  "trainer {{ main {0} }} servers {{ startup {0} }} test {0}"
                  "measures {{ fetches: 0 }} output_fetch: 0 devices: 1 "
                  "run {{ batch_size: 8 }} holdings {{ name: 'w' shape: [2, 3] }}",
                  function));
}

/// Few changes to a plan's bytes leave it well formed, so here each four bytes change one number:
/// two say which, and the others are a value and its shift.
void loadEdited(std::string_view bytes) {
  static const plan::Plan kPlan = makePlan();
  plan::Plan plan = kPlan;
  std::vector<Number> numbers;
  listNumbers(plan, numbers);
  for (; bytes.size() >= 4; bytes.remove_prefix(4)) {
    const auto byte = [&](int index) { return static_cast<std::uint8_t>(bytes[index]); };
    const auto [message, field] = numbers[(byte(0) << 8 | byte(1)) % numbers.size()];
    pb::UnknownFieldSet edit;
    edit.AddVarint(field->number(), std::int64_t{byte(2) - 64} << byte(3) % 64);
    std::string wire;
    edit.SerializeToString(&wire);
    message->MergeFromString(wire);
  }
  load(kSeal.close(plan.SerializeAsString()));
}

std::vector<Case> makeCases() {
  const std::string plan = makePlan().SerializeAsString();
  return {{load, {kSeal.close(plan)}},
          {[](std::string_view bytes) { load(kSeal.close(bytes)); }, {plan}},
          {loadEdited, {std::string("\0\0B\0", 4)}}};
}

}  // namespace

void run(std::string_view bytes) {
  static const std::vector<Case> kCases = makeCases();
  runCase(kCases, bytes);
}

std::vector<std::string> seeds() { return seedsOf(makeCases()); }

}  // namespace fleet::fuzz
