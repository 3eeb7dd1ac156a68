// One process of a job with an embedding, through the C++ API. As for job_probe.cpp, the arguments
// are calls, and each that prints writes one line.
//
//   server-probe table:distributed minimize startup step:5,5,9:1 show:w get:5,9
//
// A sample is a number of its own, up to three ids and y. With p the sum of `w` and of all elements
// of its ids' rows in `emb`, its loss is (p - y)² / 2. All weights start at 0.25.

#include <sys/resource.h>

#include <fstream>
#include <iostream>
#include <sstream>
#include <thread>

#include "fleet/fleet.h"

namespace {

namespace layers = fleet::layers;
namespace fs = std::filesystem;
using Calls = std::map<std::string, std::function<void()>>;

constexpr std::chrono::milliseconds kNap{2};

template <typename T>
std::vector<T> listOf(const std::string &text) {
  std::vector<T> values;
  std::istringstream all(text);
  for (std::string part; std::getline(all, part, ',');)
    std::istringstream(part) >> values.emplace_back();
  return values;
}

void print(const auto &values) {
  std::cout.precision(9);
  for (const auto value : values) std::cout << value << ' ';
  std::cout << '\n' << std::flush;
}

fleet::Tensor &variable(const std::string &name) {
  fleet::Tensor *found = fleet::global_scope().find_var(name);
  if (found == nullptr) throw fleet::Error("the scope has no " + name);
  return *found;
}

fleet::Table &table() {
  fleet::Table *found = fleet::global_scope().find_table("emb");
  if (found == nullptr) throw fleet::Error("the scope has no table");
  return *found;
}

class Probe {
 public:
  void call(const std::string &word) {
    const std::size_t colon = word.find(':');
    operand_ = colon == std::string::npos ? "" : word.substr(colon + 1);
    for (const Calls &calls : {choices(), job(), saving(), datasets(), inspection()}) {
      const auto found = calls.find(word.substr(0, colon));
      if (found != calls.end()) return found->second();
    }
    throw fleet::Error("no such call: " + word);
  }

 private:
  /// These come before `minimize`.
  Calls choices() {
    return {{"strategy", [&] { strategy_.load_from_prototxt(operand_); }},
            {"table",
             [&] {
               embedding_.is_sparse = operand_ == "sparse";
               embedding_.is_distributed = operand_ == "distributed";
             }},
            {"size", [&] { size_ = listOf<std::int64_t>(operand_); }},
            {"admit", [&] { embedding_.admit_after = std::stoi(operand_); }},
            {"cap", [&] { embedding_.max_bytes = std::stoll(operand_); }},
            {"momentum", [&] { optimizer_ = fleet::optimizer::Momentum(0.1, 0.5); }},
            {"adam", [&] { optimizer_ = fleet::optimizer::Adam(0.1, {.lazy_mode = true}); }},
            {"decay", [&] { optimizer_.learning_rate = layers::exponential_decay(0.1, 1, 0.5); }},
            {"rate", [&] { optimizer_.learning_rate = std::stod(operand_); }},
            {"freeze_w", [&] { trainsW_ = false; }},
            {"minimize", [&] { minimize(); }}};
  }

  Calls job() {
    return {{"init_server",
             [&] { operand_.empty() ? fleet::init_server() : fleet::init_server(operand_); }},
            {"run_server", fleet::run_server},
            {"init_worker", fleet::init_worker},
            {"startup", [&] { executor_.run(fleet::startup_program()); }},
            {"step", [&] { executor_.run(fleet::main_program(), sample()); }},
            {"test",
             [&] {
               print(executor_.run(fleet::main_program().clone(true), sample(), {prediction_})[0]
                         .values<float>());
             }},
            {"set_rate", [&] { variable("learning_rate_0").set({std::stof(operand_)}); }},
            {"barrier", fleet::barrier_worker},
            {"stop_worker", fleet::stop_worker},
            {"sleep",
             [&] { std::this_thread::sleep_for(std::chrono::milliseconds(std::stoi(operand_))); }},
            {"touch", [&] { std::ofstream{operand_}; }},
            {"await", [&] {
               while (!fs::exists(operand_)) std::this_thread::sleep_for(kNap);
             }}};
  }

  Calls saving() {
    return {
        {"save", [&] { fleet::save_persistables(executor_, operand_); }},
        {"save_delta", [&] { fleet::save(operand_, {}, {}, fleet::kSaveDelta); }},
        {"save_base", [&] { fleet::save_persistables(executor_, operand_, {}, fleet::kSaveBase); }},
        {"save_for", [&] { saveForInference(listOf<std::string>(operand_)); }},
        {"load", [&] { fleet::load_persistables(executor_, operand_); }},
        {"load_all", [&] { fleet::load_model(operand_, 0); }},
        {"load_weights", [&] { fleet::load_model(operand_, 1); }},
        {"predict", [&] { predict(); }},
        {"checkpoints", [&] { checkpoints_.emplace(operand_); }},
        {"restore", [&] { print(std::array{checkpoints_.value().restore()}); }},
        {"checkpoint", [&] { print(std::array{checkpoints_.value().save(std::stoll(operand_))}); }},
        {"complete", [&] { checkpoints_.value().wait(); }},
        {"await_sigterm", [&] {
           while (!checkpoints_.value().interrupted()) fleet::barrier_worker();
         }}};
  }

  /// To the folder `saved`.
  void saveForInference(const std::vector<std::string> &feeds) {
    fleet::save("saved", {feeds.begin(), feeds.end()}, {prediction_});
  }

  /// With that model, on the inputs that it lists.
  void predict() {
    const auto [program, names, fetches] = fleet::load_inference_model("saved", executor_);
    fleet::Feed feed = sample();
    std::erase_if(feed,
                  [&](const auto &input) { return std::ranges::count(names, input.first) == 0; });
    print(executor_.run(program, feed, fetches)[0].values<float>());
  }

  Calls datasets() {
    return {{"in_memory", [&] { dataset_ = &memory_; }},
            {"files", [&] { setFiles(listOf<fs::path>(operand_)); }},
            {"share", [&] { setFiles(fleet::split_files(listOf<fs::path>(operand_))); }},
            {"threads", [&] { dataset_->set_thread(std::stoi(operand_)); }},
            {"global_shuffle", [&] { memory_.global_shuffle(); }},
            {"train", [&] { pass(&fleet::Executor::train_from_dataset); }},
            {"infer", [&] { pass(&fleet::Executor::infer_from_dataset); }},
            {"auc", [&] { print(std::array{fleet::metrics::auc(auc_)}); }}};
  }

  Calls inspection() {
    const auto peak = [] {
      rusage usage{};
      getrusage(RUSAGE_SELF, &usage);
      print(std::array{usage.ru_maxrss * 1024});  // NOLINT(cppcoreguidelines-pro-type-union-access)
    };
    return {
        {"show", [&] { print(variable(operand_).values<float>()); }},
        {"last", [&] { print(variable(operand_).values<float>().last(1)); }},
        {"has", [&] { print(std::array{fleet::global_scope().find_var(operand_) != nullptr}); }},
        {"get", [&] { print(table().get(listOf<std::int64_t>(operand_)).values<float>()); }},
        {"ids", [] { print(table().ids()); }},
        {"staleness", [] { print(std::array{fleet::get_staleness().max}); }},
        {"peak", peak}};
  }

  void minimize() {
    fleet::init();
    const fleet::Initializer quarter = fleet::initializer::Constant(0.25);
    embedding_.param_attr = {.name = "emb", .initializer = quarter};
    inputs_ = {layers::data("number", {1}, fleet::DType::Int64), layers::ragged_data("ids", 3),
               layers::data("y", {1})};
    const auto pooled = layers::sequence_pool(layers::embedding(inputs_[1], size_, embedding_),
                                              layers::SequencePool::Sum);
    const auto p =
        layers::reduce_sum(pooled, {.dim = {1}, .keep_dim = true}) +
        layers::create_parameter({1}, {.name = "w", .initializer = quarter, .trainable = trainsW_});
    prediction_ = p.name();
    chance_ = layers::sigmoid(p).name();
    label_ = layers::cast(inputs_[2], fleet::DType::Int64).name();
    fleet::distributed_optimizer(optimizer_, strategy_)
        .minimize(layers::mean(layers::square_error_cost(p, inputs_[2])) / 2);
  }

  /// From `IDS:Y`.
  [[nodiscard]] fleet::Feed sample() const {
    const std::size_t colon = operand_.find(':');
    std::vector<std::int64_t> ids = listOf<std::int64_t>(operand_.substr(0, colon));
    ids.resize(3, -1);
    return {{"ids", {{1, 3}, ids}}, {"y", {{1, 1}, listOf<float>(operand_.substr(colon + 1))}}};
  }

  void setFiles(const std::vector<fs::path> &files) {
    dataset_->set_use_var(inputs_);
    dataset_->set_batch_size(4);
    dataset_->set_filelist(files);
    if (dataset_ == &memory_) memory_.load_into_memory();
  }

  /// Prints the numbers of the samples that the steps were fed.
  void pass(decltype(&fleet::Executor::train_from_dataset) run) {
    std::vector<std::int64_t> numbers;
    auc_.reset();
    const auto note = [&](const std::vector<fleet::Tensor> &results) {
      std::ranges::copy(results[0].values<std::int64_t>(), std::back_inserter(numbers));
      auc_.update(results[1], results[2]);
    };
    const std::int64_t rows = (executor_.*run)(
        fleet::main_program(), *dataset_,
        {.fetch_list = {"number", chance_, label_}, .print_period = 0, .fetch_handler = note});
    if (rows != std::ssize(numbers)) throw fleet::Error("the pass miscounted its rows");
    print(numbers);
  }

  std::string operand_;
  bool trainsW_ = true;
  fleet::DistributedStrategy strategy_;
  layers::EmbeddingOptions embedding_;
  fleet::Shape size_ = {10, 2};
  fleet::Optimizer optimizer_ = fleet::optimizer::SGD(0.1);
  std::vector<fleet::Variable> inputs_;
  std::string prediction_, chance_, label_;
  fleet::Executor executor_ = fleet::get_cuda_device_count() > 0
                                  ? fleet::Executor(fleet::CUDAPlace())
                                  : fleet::Executor(fleet::CPUPlace{.threads = 1});
  std::optional<fleet::Checkpoints> checkpoints_;
  fleet::QueueDataset queue_;
  fleet::InMemoryDataset memory_;
  fleet::DatasetBase *dataset_ = &queue_;
  fleet::metrics::Auc auc_;
};

}  // namespace

int main(int argc, char **argv) try {
  Probe probe;
  for (const std::string word : std::span(argv, argc).subspan(1)) probe.call(word);
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
