#include "tools/training/tester.h"

#include <nlohmann/json.hpp>

#include "fleet/evaluation.h"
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

Tester::Tester(const plan::Plan &plan, std::unique_ptr<runtime::Executable> forward, Data &data,
               std::string predictions)
    : plan_(plan),
      forward_(std::move(forward)),
      samples_(data.open(Split::Test)),
      batches_(samples_, {.batch_size = plan.run().batch_size(),
                          .prefetch = Reader::decodes_images(plan.run().reader())}),
      isLabelled_(data.isLabelled()),
      tokenizer_(data.reader().tokenizer()),
      predictions_(std::move(predictions)) {
  if (predictions_.empty()) return;
  if (!plan.has_output_fetch()) fail("--predictions needs a program with a fleet.output");
  if (std::filesystem::is_directory(predictions_))
    fail("--predictions names the folder {}, not a file", predictions_);
  requireWritableDirectory(std::filesystem::absolute(predictions_).parent_path());
}

TestResult Tester::run() {
  std::vector<metrics::Evaluation> evaluations;
  for (const plan::Measure &measure : plan_.measures())
    evaluations.emplace_back(measure.kind(), measure.fetches_size());
  std::string lines;
  for (std::int64_t step = 0; step < batches_.perPass(); ++step) {
    const Feeds feeds = batches_.of(step);
    const std::int64_t batch = forward_->check(feeds);
    forward_->load(feeds, {.batch = batch, .globalBatch = batch}, 0);
    try {
      forward_->run({});
      for (int index = 0; index < plan_.measures_size(); ++index) {
        std::vector<Tensor> tensors;
        for (const int fetch : plan_.measures(index).fetches())
          tensors.push_back(forward_->fetch(fetch));
        evaluations[index].update(tensors, batch);
      }
    } catch (const Error &error) {
      fail("batch {} of the test data: {}", step + 1, error.what());
    }
    if (!predictions_.empty()) predict(lines);
  }
  if (!predictions_.empty()) writeFile(predictions_, lines);
  TestResult result;
  for (int index = 0; index < plan_.measures_size(); ++index) {
    const std::string &name = plan_.measures(index).name();
    if (result.empty() || result.back().first != name) result.emplace_back(name, 0);
    result.back().second += evaluations[index].eval();
  }
  // Without labels, only the measures' warnings mean anything.
  return isLabelled_ ? result : TestResult();
}

void Tester::predict(std::string &lines) const {
  const Tensor output = forward_->fetch(plan_.output_fetch());
  const std::vector<std::int64_t> &samples = batches_.loader().samples();
  if (output.shape().empty() || output.shape()[0] != std::ssize(samples))
    fail("the program's fleet.output has no row for each sample");
  const std::size_t width = output.numel() / samples.size();
  for (std::size_t row = 0; row < samples.size(); ++row) {
    Json line = {{"sample", samples[row]}};
    if (const std::string file = samples_->file_of(samples[row]); !file.empty())
      line["file"] = file;
    if (output.dtype() == DType::Int64) {
      describe(output.values<std::int64_t>().subspan(row * width, width), tokenizer_.get(), line);
    } else {
      describe(output.values<float>().subspan(row * width, width), output.shape(), line);
    }
    lines += line.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  }
}

}  // namespace fleet::training
