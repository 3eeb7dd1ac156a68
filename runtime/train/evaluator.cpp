#include "runtime/train/evaluator.h"

#include "fleet/evaluation.h"
#include "runtime/base/fail.h"

namespace fleet::training {

TestResult evaluate(runtime::Executable &forward, const Measures &measures, Batches &batches,
                    const std::function<void()> &afterBatch) {
  std::vector<metrics::Evaluation> evaluations;
  for (const plan::Measure &measure : measures)
    evaluations.emplace_back(measure.kind(), measure.fetches_size());
  std::int64_t count = 0;
  batches.beginEpoch(0, 0);
  while (const std::optional<Feeds> feeds = batches.next(0)) {
    ++count;
    try {
      const std::int64_t samples = forward.check(*feeds);
      forward.load(*feeds, {.batch = samples, .globalBatch = samples}, 0);
      forward.run({});
      for (int index = 0; index < measures.size(); ++index) {
        std::vector<Tensor> tensors;
        for (const int fetch : measures[index].fetches()) tensors.push_back(forward.fetch(fetch));
        evaluations[index].update(tensors, samples);
      }
    } catch (const Error &error) {
      fail("batch {} of the test data: {}", count, error.what());
    }
    if (afterBatch) afterBatch();
  }
  if (count == 0) fail("the test data have no batch");
  TestResult result;
  for (int index = 0; index < measures.size(); ++index) {
    const std::string &name = measures[index].name();
    if (result.empty() || result.back().first != name) result.emplace_back(name, 0);
    result.back().second += evaluations[index].eval();
  }
  return result;
}

}  // namespace fleet::training
