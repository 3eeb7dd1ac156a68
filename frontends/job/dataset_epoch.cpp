// One epoch of a program over a data set, on one thread or several.

#include <fmt/ranges.h>

#include <deque>

#include "fleet/fleet.h"
#include "frontends/job/dataset_state.h"
#include "frontends/job/script_loop.h"
#include "runtime/base/fail.h"
#include "runtime/base/progress.h"
#include "runtime/data/tabular/row_parser.h"
#include "runtime/distributed/cluster/exchange.h"

namespace fleet {
namespace {

using frontend::Access;
using frontend::DatasetState;
using frontend::Member;
using runtime::Replicas;
using training::Feeds;

/// Memory for the rows of one step, as the feeds of a function.
class RowBatch {
 public:
  RowBatch(const std::vector<TextSlot> &slots, std::int64_t rows,
           const runtime::Executable &function) {
    for (const TextSlot &slot : slots) {
      Shape shape = slot.shape;
      std::ranges::replace(shape, -1, 1);
      shape.insert(shape.begin(), rows);
      heads_.push_back(&(named_[slot.name] = whole_.emplace_back(slot.dtype, shape).head(0)));
    }
    feeds_ = function.order(named_);
  }
  RowBatch(const RowBatch &) = delete;
  RowBatch &operator=(const RowBatch &) = delete;

  /// Returns false at the end of the epoch.
  bool fill(runtime::BatchSource &source) {
    const std::int64_t before = std::exchange(rows_, source.fill(whole_));
    for (std::size_t slot = 0; slot < whole_.size(); ++slot) {
      if (rows_ != before || heads_[slot]->bytes().data() != whole_[slot].bytes().data())
        *heads_[slot] = whole_[slot].head(rows_);
    }
    return rows_ > 0;
  }

  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] Feeds feeds() const { return feeds_; }

 private:
  std::vector<Tensor> whole_;
  Feed named_;
  std::vector<Tensor *> heads_;
  std::vector<const Tensor *> feeds_;
  std::int64_t rows_ = 0;
};

/// The rows of a data set, for some threads.
class DatasetBatches final : public training::Batches {
 public:
  DatasetBatches(DatasetState &dataset, std::int64_t rows,
                 std::span<runtime::Executable *const> threads)
      : dataset_(dataset), rows_(rows) {
    for (runtime::Executable *function : threads) {
      // This also finds the variables, which the threads must not do at once.
      function->check(batches_.emplace_back(dataset.slots(), rows, *function).feeds());
    }
  }

  [[nodiscard]] std::int64_t globalSize() const override {
    return rows_ * frontend::currentRole().worker_num();
  }
  /// DatasetEpoch has an error of its own for that.
  [[nodiscard]] bool mayBeEmpty() const override { return true; }

  void beginEpoch(std::int64_t /*epoch*/, std::int64_t skipped) override {
    source_ = dataset_.open();
    for (; skipped > 0 && next(0); --skipped) runtime::noteProgress();
  }

  [[nodiscard]] std::optional<Feeds> next(int thread) override {
    RowBatch &batch = batches_[thread];
    if (!batch.fill(*source_)) return std::nullopt;
    rowsRead_ += batch.rows();
    return batch.feeds();
  }

  /// Null until an epoch has begun.
  [[nodiscard]] const runtime::BatchSource *source() const { return source_.get(); }
  [[nodiscard]] std::int64_t rowsRead() const { return rowsRead_; }

 private:
  DatasetState &dataset_;
  std::int64_t rows_;
  std::deque<RowBatch> batches_;
  std::unique_ptr<runtime::BatchSource> source_;
  std::atomic<std::int64_t> rowsRead_ = 0;
};

std::string textOf(const Tensor &stored) {
  const Tensor tensor = stored.to(widened(stored.dtype()));
  constexpr std::size_t kMostShown = 8;
  const auto show = [&]<typename T>(T /*element*/) {
    const std::span<T> values = tensor.values<T>();
    if (values.size() == 1) return fmt::to_string(values[0]);
    return fmt::format("[{}{}]", fmt::join(values.first(std::min(values.size(), kMostShown)), ", "),
                       values.size() > kMostShown ? ", ..." : "");
  };
  if (tensor.dtype() == DType::Float32) return show(0.0F);
  if (tensor.dtype() == DType::Bool) return show(false);
  return tensor.dtype() == DType::Int32 ? show(std::int32_t{}) : show(std::int64_t{});
}

class DatasetEpoch {
 public:
  DatasetEpoch(const Executor &executor, const Program &program, DatasetState &dataset,
               const PassOptions &options, bool trains)
      : executor_(executor),
        engine_(Access::engine(executor)),
        graph_(Access::state(program).graph),
        dataset_(dataset),
        options_(options),
        trains_(trains) {
    requirePossible();
    passes::Entry entry{.test = !trains};
    for (const Fetch &fetch : options.fetch_list) entry.fetches.push_back(fetch.name);
    titles_ = options.fetch_info.empty() ? entry.fetches : options.fetch_info;
    if (titles_.size() != entry.fetches.size())
      fail("fetch_info has {} names for the {} of fetch_list", titles_.size(),
           entry.fetches.size());
    if (trains) lossFetch_ = frontend::fetchLoss(*graph_, entry.fetches);

    member_ = trains ? graph_->member.get() : nullptr;
    if (member_ != nullptr) member_->requireSameProgram(*graph_);
    const int threads = engine_->isOnGpu()   ? 1
                        : options.thread > 0 ? options.thread
                                             : dataset.threads;
    const bool areFree = member_ == nullptr || member_->session().pace().allowsHogwild();
    if (areFree && threads > 1 && member_ != nullptr &&
        member_->membership().options().keepsOrder())
      fail("the order of Hogwild threads cannot be fixed, recorded or replayed; use one thread");
    main_ = engine_->share(graph_, entry, areFree ? 1 : threads);
    if (member_ != nullptr) member_->use(engine_, main_->count());
    for (int thread = 0; areFree && threads > 1 && thread < threads; ++thread) {
      hogwild_.emplace_back(main_->first().function(),
                            std::make_shared<runtime::Devices>(engine_->scope()),
                            std::max(engine_->threads() / threads, 1));
    }
    if (!hogwild_.empty()) engine_->watch(hogwild_.front(), *graph_, trains);
  }
  ~DatasetEpoch() {
    if (!hogwild_.empty()) engine_->forget(hogwild_.front());
  }
  DatasetEpoch(const DatasetEpoch &) = delete;
  DatasetEpoch &operator=(const DatasetEpoch &) = delete;

  /// Returns the number of this process's rows.
  std::int64_t run() {
    std::vector<Replicas *> threads;
    threads.reserve(hogwild_.size());
    for (Replicas &own : hogwild_) threads.push_back(&own);
    if (threads.empty()) threads = {main_.get()};
    DatasetBatches batches(
        dataset_, dataset_.batchSize * main_->count(),
        llvm::map_to_vector(threads, [](Replicas *own) { return &own->first(); }));
    frontend::ScriptRun run{
        .executor = executor_,
        .graph = graph_,
        .trains = trains_,
        .threads = threads,
        .lossFetch = lossFetch_,
        .batches = batches,
        .afterStep = [&](Replicas &main, std::int64_t step) { showFetches(main, step); }};
    if (options_.test_dataset != nullptr) {
      run.testBatches = [&](runtime::Executable &forward) {
        DatasetState &test = Access::state(*options_.test_dataset);
        return std::make_unique<DatasetBatches>(test, test.batchSize, std::array{&forward});
      };
    }
    frontend::ScriptLoop quiet({.quiet = true});
    frontend::ScriptLoop &loop = options_.loop != nullptr ? Access::state(*options_.loop) : quiet;
    if (member_ == nullptr) {
      loop.run(run, {});
    } else {
      member_->meet([&](runtime::Group &trainers) { dataset_.requireOwnFiles(trainers); });
      member_->membership().asMember([&] { loop.run(run, {}); });
    }
    if (options_.debug) printTimes(loop.loop());
    if (batches.source() != nullptr) requireRows(batches);
    return batches.rowsRead();
  }

 private:
  void requirePossible() const {
    if (!graph_) fail("an epoch over a data set needs a main program");
    if (graph_->member && graph_->member->role().is_server()) fail("a server reads no data set");
    if (graph_->member && (trains_ ? replica_num() < worker_num() : graph_->isDivided()))
      fail("each trainer reads its own files of a data set, but these trainers divide the model");
    if (trains_ && !graph_->trains())
      fail(
          "train_from_dataset() needs a program that is minimized; infer_from_dataset() runs any "
          "other");
    if (options_.thread < 0 || options_.thread > runtime::kMostDevices || options_.print_period < 0)
      fail("thread must be from 0 to {}, and print_period 0 or more", runtime::kMostDevices);
    if (options_.loop != nullptr && !trains_) fail("infer_from_dataset() takes no training loop");
    if (options_.test_dataset != nullptr && options_.loop == nullptr)
      fail("test_dataset needs a loop, which reports the tests");
  }

  /// Throws if no trainer has had a row, or a value for one of the slots.
  void requireRows(const DatasetBatches &batches) {
    std::int64_t all = batches.rowsRead();
    std::vector<std::string> absent = batches.source()->absentSlots();
    if (dataset_.hasMetSlots) absent.clear();
    if (member_ != nullptr) {
      member_->meet([&](runtime::Group &trainers) {
        runtime::sumCounts(trainers, {&all, 1});
        absent = frontend::commonToAll(trainers, std::move(absent));
      });
    }
    if (all == 0 && (member_ != nullptr || frontend::currentRole().worker_num() == 1))
      fail("the epoch has no rows: the data set's files are empty, or set_filelist() gave it none");
    if (all == 0) return;
    if (!absent.empty()) runtime::failAbsentSlot("the data set", absent[0]);
    dataset_.hasMetSlots = true;
  }

  void showFetches(const Replicas &main, std::int64_t step) const {
    const bool prints =
        !titles_.empty() && options_.print_period > 0 && step % options_.print_period == 0;
    if (!prints && !options_.fetch_handler) return;
    std::vector<Tensor> results;
    results.reserve(titles_.size());
    for (int index = 0; index < std::ssize(titles_); ++index) results.push_back(main.fetch(index));
    if (options_.fetch_handler) options_.fetch_handler(results);
    if (!prints) return;
    std::string line = fmt::format("step {}:", step);
    for (std::size_t i = 0; i < results.size(); ++i)
      line += fmt::format(" {} {}", titles_[i], textOf(results[i]));
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }

  static void printTimes(const training::Loop &loop) {
    using Seconds = std::chrono::duration<double>;
    for (int thread = 0; const auto &[steps, reading, computing] : loop.threadTimes()) {
      fmt::print("thread {}: {} steps, {:.3f} s reading, {:.3f} s in steps\n", thread++, steps,
                 Seconds(reading).count(), Seconds(computing).count());
    }
  }

  const Executor &executor_;
  std::shared_ptr<frontend::Engine> engine_;
  std::shared_ptr<frontend::Graph> graph_;
  DatasetState &dataset_;
  const PassOptions &options_;
  bool trains_;
  std::vector<std::string> titles_;
  std::optional<int> lossFetch_;
  Member *member_ = nullptr;  ///< Null unless the steps are those of a job.
  std::shared_ptr<Replicas> main_;
  std::deque<Replicas> hogwild_;  ///< A copy of `main_` for each thread, if there are several.
};

}  // namespace

std::int64_t Executor::train_from_dataset(const Program &program, const DatasetBase &dataset,
                                          const PassOptions &options) {
  return DatasetEpoch(*this, program, Access::state(dataset), options, /*trains=*/true).run();
}

std::int64_t Executor::infer_from_dataset(const Program &program, const DatasetBase &dataset,
                                          const PassOptions &options) {
  return DatasetEpoch(*this, program, Access::state(dataset), options, /*trains=*/false).run();
}

}  // namespace fleet
