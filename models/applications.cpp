#include "fleet/applications.h"

#include "fleet/text_sets.h"
#include "loader_files.h"

namespace fleet::applications {
namespace {

constexpr std::int64_t kBatchSize = 32;

models::Options forImagenet(models::Options options) {
  if (!options.data_set && options.config.empty()) options.data_set = "imagenet";
  return options;
}

models::Options enlarged(models::Options options) {
  if (options.size == "base" || (options.size.empty() && options.config.empty()))
    options.size = "large";
  return options;
}

}  // namespace

Application::Application(models::Model model)
    : Model(std::move(model)), files_(std::make_shared<LoaderFiles>(config)) {
  after_init_from(program, [files = std::weak_ptr(files_)](const std::filesystem::path &weights,
                                                           bool keepsEmbeddings) {
    if (const auto alive = files.lock()) alive->follow(weights, keepsEmbeddings);
  });
  inputs = program.inputs();
  models::describe(*this);
  if (accuracy) measures.insert(measures.begin(), {"accuracy", "mean", {*accuracy}});
  for (const models::Measure &measure : measures) {
    if (measure.kind == "mean" && measure.name != "loss") target.push_back(measure.from.at(0));
  }
}

ReaderOptions Application::reading(const std::filesystem::path &path,
                                   const LoaderOptions &options) const {
  ReaderOptions files{.format = reader,
                      .data_path = path,
                      .vocab_path = options.vocab_path,
                      .vocab_size = vocab_size,
                      .class_num = logits ? logits->shape().back() : 0,
                      .seq_len = max_length.value_or(seq_len),
                      .source_lang = options.source_lang,
                      .target_lang = options.target_lang,
                      .seed = program.random_seed(),
                      .threads = options.threads,
                      .columns = options.columns,
                      .longest_translation = max_length == kUncut ? seq_len : 0};
  for (const Variable &input : inputs) {
    const Shape shape = input.shape();
    files.slots.push_back({input.dtype(), {shape.begin() + 1, shape.end()}});
  }
  return files;
}

DataLoader Application::get_train_dataloader(const std::filesystem::path &path,
                                             const LoaderOptions &options) {
  return files_->addTraining(reading(path, options), [&](std::shared_ptr<const Dataset> data) {
    return get_train_dataloader(std::move(data), options);
  });
}

DataLoader Application::get_val_dataloader(const std::filesystem::path &path,
                                           const LoaderOptions &options) const {
  return files_->addValidation(reading(path, options), [&](std::shared_ptr<const Dataset> data) {
    return get_val_dataloader(std::move(data), options);
  });
}

DataLoader Application::get_train_dataloader(std::shared_ptr<const Dataset> data,
                                             const LoaderOptions &options) const {
  const int trainers = worker_num() / replica_num();  // The trainers in one replica.
  return {std::move(data),
          {.batch_size = options.batch_size.value_or(kBatchSize) * trainers,
           .shuffle = options.shuffle,
           .seed = program.random_seed(),
           .worker_index = replica_index(),
           .worker_num = replica_num(),
           .batch_tokens =
               options.batch_tokens.value_or(options.batch_size ? 0 : batch_tokens) * trainers,
           .prefetch = true}};
}

DataLoader Application::get_val_dataloader(std::shared_ptr<const Dataset> data,
                                           const LoaderOptions &options) const {
  return {std::move(data),
          {.batch_size = options.batch_size.value_or(kBatchSize),
           .batch_tokens = options.batch_tokens.value_or(options.batch_size ? 0 : batch_tokens),
           .prefetch = true}};
}

Application Resnet50(models::Options options) {
  return Application(models::resnet(forImagenet(std::move(options))));
}
Application VGG16(models::Options options) {
  return Application(models::vgg(enlarged(forImagenet(std::move(options)))));
}
Application SEResNeXt50(models::Options options) {
  return Application(models::se_resnext50(forImagenet(std::move(options))));
}
Application StackedLstm(const models::Options &options) {
  return Application(models::stacked_dynamic_lstm(options));
}
Application GruLm(const models::Options &options) { return Application(models::gru_lm(options)); }
Application Seq2Seq(const models::Options &options) {
  return Application(models::machine_translation(options));
}
Application Transformer(const models::Options &options) {
  return Application(models::transformer(options));
}
Application CrnnCtc(const models::Options &options) {
  return Application(models::crnn_ctc(options));
}
Application Ssd(const models::Options &options) { return Application(models::ssd(options)); }
Application BertBase(const models::Options &options) { return Application(models::bert(options)); }
Application BertLarge(models::Options options) {
  return Application(models::bert(enlarged(std::move(options))));
}
Application Gpt2(const models::Options &options) { return Application(models::gpt2(options)); }

}  // namespace fleet::applications
