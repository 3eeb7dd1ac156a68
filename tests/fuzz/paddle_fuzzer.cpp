// The readers of Paddle's programs and parameters. tests/frontends/paddle_test.cpp mutates the ops.

#include <fmt/format.h>

#include "frontends/paddle/files/model_files.h"
#include "tests/fuzz/messages.h"

namespace fleet::fuzz {

void run(std::string_view bytes) {
  const std::filesystem::path program = asFile(takePart(bytes), "model/__model__");
  const std::filesystem::path weights = asFile(takePart(bytes), "model/w");
  const paddle::BlockDesc block = paddle::readProgram(program).blocks(0);
  const auto combined = bytes.empty() ? std::optional(weights) : std::nullopt;
  for (const auto &[name, tensor] : paddle::readParameters(block, program, combined))
    require(tensor.numel() <= static_cast<std::int64_t>(file_size(weights)) || !combined,
            "a tensor is no larger than its file");
}

std::vector<std::string> seeds() {
  std::vector<std::string> all;
  for (const auto &[type, width] :
       std::vector<std::pair<int, std::size_t>>{{0, 1}, {2, 4}, {3, 8}, {4, 2}, {5, 4}, {6, 8}}) {
    const std::string tensor = fmt::format("data_type: {} dims: [2, 4]", type);
    const auto program =
        parse<paddle::ProgramDesc>(fmt::format("blocks {{ vars {{ name: 'w' persistable: true type "
                                               "{{ kind: 7 lod_tensor {{ tensor {{ {} }} }} }} }}"
                                               "ops {{ type: 'fetch' }} }}",
                                               tensor));
    const std::string header = parse<paddle::TensorDesc>(tensor).SerializeAsString();
    const std::string weights = std::string(16, '\0') + static_cast<char>(header.size()) +
                                std::string(3, '\0') + header + std::string(8 * width, '\1');
    all.push_back(join({program.SerializeAsString(), weights}));
    all.push_back(join({program.SerializeAsString(), weights, "apart"}));
  }
  return all;
}

}  // namespace fleet::fuzz
