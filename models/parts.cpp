#include "parts.h"

namespace fleet::models {

using namespace layers;  // NOLINT(google-build-using-namespace)

namespace {

std::int64_t classesOf(Choices &choices) {
  const std::map<std::string, std::int64_t> classes = {
      {"flowers", 102}, {"imagenet", 1000}, {"cifar10", 10}};
  const std::string name = choices.dataSet();
  if (!classes.contains(name)) choices.refuse("has no data_set '" + name + "'");
  if (name == "cifar10" && choices.options().image_size)
    choices.refuse("has no use for image_size on cifar10");
  return choices.classes(classes.at(name), /*followsConfig=*/!choices.options().data_set);
}

Variable images(std::int64_t size) { return data("pixel", {3, size, size}); }

}  // namespace

ImageInputs::ImageInputs(Choices &choices, std::int64_t usualSize)
    : isCifar(choices.dataSet() == "cifar10"),
      classes(classesOf(choices)),
      pixel(images(isCifar ? 32 : choices.imageSize(usualSize))),
      label(data("label", {1}, DType::Int64)) {}

Model classifier(const Variable &logits, const Variable &label, Optimizer optimizer,
                 std::string reader) {
  return {.loss = mean(softmax_with_cross_entropy(logits, label)),
          .accuracy = accuracy(logits, label),
          .optimizer = std::move(optimizer),
          .reader = std::move(reader),
          .logits = logits,
          .output = softmax(logits)};
}

Model imageClassifier(const Variable &logits, const ImageInputs &inputs, Optimizer optimizer) {
  Model model =
      classifier(logits, inputs.label, std::move(optimizer), inputs.isCifar ? "cifar10" : "images");
  model.measures = {{"top5", "mean", {accuracy(logits, inputs.label, 5)}}};
  return model;
}

TokenMean::TokenMean(const Variable &labels)
    : isToken(greater_equal(labels, 0)), count(reduce_sum(cast(isToken, DType::Float32))) {}

Variable TokenMean::operator()(const Variable &terms) const {
  return reduce_sum(where(isToken, terms, 0)) / elementwise_max(count, 1);
}

Model tokenClassifier(const Variable &logits, const Variable &labels, const TokenMean &mean,
                      Optimizer optimizer, std::string reader) {
  return {.loss = mean(softmax_with_cross_entropy(logits, labels, {.ignore_index = -1})),
          .optimizer = std::move(optimizer),
          .reader = std::move(reader),
          .logits = logits,
          .measures = {{"accuracy", "mean", {mean(in_top_k(logits, labels)), mean.count}}},
          .vocab_size = logits.shape().back()};
}

Model tokenPredictor(const Variable &logits, const Variable &labels, const TokenMean &mean,
                     Optimizer optimizer, std::string reader) {
  default_main_program().set_loss_count(mean.count);
  return tokenClassifier(logits, labels, mean, std::move(optimizer), std::move(reader));
}

Model languageModel(const Variable &logits, const Variable &next, Optimizer optimizer) {
  const TokenMean mean(next);
  Model model = tokenPredictor(logits, next, mean, std::move(optimizer), "token_stream");
  model.measures.push_back({"perplexity", "perplexity", {model.loss, mean.count}});
  model.output = where(mean.isToken, reshape(topk(logits, 1).indices, {0, 0}), -1);
  return model;
}

Variable linear(const Variable &x, std::int64_t size, const std::string &name,
                const std::optional<Initializer> &initializer, Where where) {
  return fc(x, size,
            {.num_flatten_dims = -1,
             .param_attr = {.name = name + ".weight", .initializer = initializer},
             .bias_attr = ParamAttr{.name = name + ".bias"},
             .transpose_weight = true},
            where);
}

Variable normalized(const Variable &x, const std::string &name, double epsilon, Where where) {
  return layer_norm(x,
                    {.epsilon = epsilon,
                     .param_attr = {.name = name + ".weight"},
                     .bias_attr = {.name = name + ".bias"}},
                    where);
}

Variable embedded(const Variable &ids, const Shape &size, const std::string &name,
                  const std::optional<Initializer> &initializer, Where where) {
  return embedding(ids, size,
                   {.param_attr = {.name = name + ".weight", .initializer = initializer}}, where);
}

Activation activationOf(Config &config, const std::string &key, bool approximates) {
  std::vector<Names> choices = {{"gelu", "gelu_python"},
                                {"gelu_new", "gelu_fast", "gelu_pytorch_tanh"},
                                {"relu"},
                                {"silu", "swish"}};
  if (approximates) std::swap(choices[0], choices[1]);
  return [name = config.takeOneOf(key, choices)](const Variable &x) {
    if (name == "relu") return relu(x);
    return name == "silu" ? x * sigmoid(x) : gelu(x, /*approximate=*/name == "gelu_new");
  };
}

Variable dropped(const Variable &x, double rate, Where where) {
  return rate == 0 ? x : dropout(x, rate, {.upscale_in_train = true}, where);
}

Variable positionsOf(const Variable &ids) {
  return where(greater_equal(ids, 0), positions(ids, 1), -1);
}

Variable convolved(const Variable &x, std::int64_t filters, std::int64_t size,
                   const std::string &name, const ConvolutionOptions &options, Where where) {
  const Variable y = conv2d(x, filters, size,
                            {.stride = options.stride,
                             .padding = size / 2,
                             .param_attr = {.name = name + ".convolution.weight",
                                            .initializer = initializer::MSRA(false)},
                             .bias_attr = std::nullopt,
                             .groups = options.groups},
                            where);
  const std::string norm = name + ".normalization.";
  return batch_norm(y,
                    {.act = options.act,
                     .param_attr = {.name = norm + "weight"},
                     .bias_attr = {.name = norm + "bias"},
                     .moving_mean_name = norm + "running_mean",
                     .moving_variance_name = norm + "running_var"},
                    where);
}

}  // namespace fleet::models
