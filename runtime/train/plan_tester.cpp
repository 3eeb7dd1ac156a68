#include "runtime/train/plan_tester.h"

#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/train/predictions.h"

namespace fleet::training {

PlanTester::PlanTester(const plan::Plan &plan, std::unique_ptr<runtime::Executable> forward,
                       Data &data, std::string predictions)
    : plan_(plan),
      forward_(std::move(forward)),
      samples_(data.open(Split::Test)),
      loader_(samples_, {.batch_size = plan.run().batch_size(),
                         .prefetch = Reader::decodes_images(plan.run().reader())}),
      isLabelled_(data.isLabelled()),
      tokenizer_(data.reader().tokenizer()),
      predictions_(std::move(predictions)) {
  if (predictions_.empty()) return;
  if (!plan.has_output_fetch()) fail("--predictions needs a program with a fleet.output");
  requirePredictable(predictions_);
}

TestResult PlanTester::run() {
  LoaderBatches batches(loader_, plan_.run().batch_size());
  std::string lines;
  const TestResult result = evaluate(*forward_, plan_.measures(), batches, [&] {
    if (predictions_.empty()) return;
    lines += linesOfPredictions(forward_->fetch(plan_.output_fetch()), loader_.samples(), *samples_,
                                tokenizer_.get());
  });
  if (!predictions_.empty()) writeFile(predictions_, lines);
  // Without labels, only the measures' warnings mean anything.
  return isLabelled_ ? result : TestResult();
}

}  // namespace fleet::training
