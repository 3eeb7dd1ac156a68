#include "fleet/models.h"

namespace fleet::models {
namespace {

std::map<std::string, MakeModel> &registered() {
  static std::map<std::string, MakeModel> all;
  return all;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only the lack of memory throws.
Registration::Registration(const char *name, MakeModel make) noexcept { registered()[name] = make; }

const std::map<std::string, MakeModel> &by_name() { return registered(); }

void describe(const Model &model) {
  const Program program = default_main_program();
  if (model.accuracy) program.add_measure({"accuracy", "mean", {*model.accuracy}});
  if (model.prediction)
    program.add_measure({"auc", "auc", {*model.prediction, program.inputs().back()}});
  for (const Measure &measure : model.measures) program.add_measure(measure);
  if (const auto &output = model.output ? model.output : model.prediction)
    program.set_output(*output);
  if (model.reader.empty()) return;
  program.set_reader(model.reader, {.seq_len = model.seq_len,
                                    .max_length = model.max_length.value_or(0),
                                    .vocab_size = model.vocab_size,
                                    .batch_tokens = model.batch_tokens});
}

}  // namespace fleet::models
