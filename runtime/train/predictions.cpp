#include "runtime/train/predictions.h"

#include <nlohmann/json.hpp>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet::training {
namespace {

using Json = nlohmann::ordered_json;

/// A sample's ids without their padding, and their text. Ids beyond the vocabulary have none.
void describe(std::span<const std::int64_t> row, const Tokenizer *tokenizer, Json &line) {
  std::vector ids(row.begin(), std::ranges::find(row, -1));
  line["output"] = ids;
  if (tokenizer == nullptr) return;
  std::erase_if(ids, [&](std::int64_t id) { return id < 0 || id >= tokenizer->size(); });
  line["text"] = tokenizer->decode(ids);
}

/// A sample's numbers. Rows that are all -1 are padding.
void describe(std::span<const float> numbers, const Shape &shape, Json &line) {
  if (shape.size() < 3) {
    line["output"] = numbers;
    return;
  }
  Json &rows = line["output"] = Json::array();
  for (; !numbers.empty(); numbers = numbers.subspan(shape.back())) {
    const std::span row = numbers.first(shape.back());
    if (std::ranges::count(row, -1.0F) < shape.back()) rows.push_back(row);
  }
}

}  // namespace

void requirePredictable(const std::filesystem::path &file) {
  if (std::filesystem::is_directory(file))
    fail("--predictions names the folder {}, not a file", file.string());
  requireWritableDirectory(std::filesystem::absolute(file).parent_path());
}

std::string linesOfPredictions(const Tensor &output, std::span<const std::int64_t> samples,
                               const Dataset &data, const Tokenizer *tokenizer) {
  std::string lines;
  if (output.shape().empty() || output.shape()[0] != std::ssize(samples))
    fail("the program's fleet.output has no row for each sample");
  const std::size_t width = output.numel() / samples.size();
  for (std::size_t row = 0; row < samples.size(); ++row) {
    Json line = {{"sample", samples[row]}};
    if (const std::string file = data.file_of(samples[row]); !file.empty()) line["file"] = file;
    if (output.dtype() == DType::Int64) {
      describe(output.values<std::int64_t>().subspan(row * width, width), tokenizer, line);
    } else {
      describe(output.values<float>().subspan(row * width, width), output.shape(), line);
    }
    lines += line.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  }
  return lines;
}

}  // namespace fleet::training
