// One pass of a program over a data set, on one thread or several.

#include <fmt/ranges.h>

#include <deque>

#include "fleet/fleet.h"
#include "frontends/job/dataset_state.h"
#include "frontends/job/member.h"
#include "runtime/base/fail.h"
#include "runtime/data/tabular/row_parser.h"
#include "runtime/distributed/cluster/exchange.h"
#include "runtime/job/loss_watch.h"

namespace fleet {
namespace {

using frontend::Access;
using frontend::DatasetState;
using frontend::Member;
using runtime::Replicas;
using Feeds = std::span<const Tensor *const>;
using Clock = std::chrono::steady_clock;

/// Memory for the rows of one step, as the feeds of a function.
class Batch {
 public:
  Batch(const std::vector<TextSlot> &slots, std::int64_t rows,
        const runtime::Executable &function) {
    for (const TextSlot &slot : slots) {
      Shape shape = slot.shape;
      shape.insert(shape.begin(), rows);
      heads_.push_back(&(named_[slot.name] = whole_.emplace_back(slot.dtype, shape).head(0)));
    }
    feeds_ = function.order(named_);
  }
  Batch(const Batch &) = delete;
  Batch &operator=(const Batch &) = delete;

  /// Returns false at the end of the pass.
  bool fill(runtime::BatchSource &source) {
    const std::int64_t before = std::exchange(rows_, source.next(whole_));
    for (std::size_t slot = 0; rows_ != before && slot < whole_.size(); ++slot)
      *heads_[slot] = whole_[slot].head(rows_);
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

std::string textOf(const Tensor &tensor) {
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

class Pass {
 public:
  Pass(std::shared_ptr<frontend::Engine> engine, const Program &program, DatasetState &dataset,
       const PassOptions &options, bool trains)
      : engine_(std::move(engine)),
        graph_(Access::state(program).graph),
        dataset_(dataset),
        options_(options) {
    if (!graph_) fail("a pass over a data set needs a main program");
    if (graph_->member && graph_->member->role().is_server()) fail("a server reads no data set");
    if (graph_->member && (trains ? replica_num() < worker_num() : graph_->isDivided()))
      fail("each trainer reads its own files of a data set, but these trainers divide the model");
    if (trains && !graph_->findMinimize() && ir::stageOf(graph_->source()) == ir::Stage::Forward)
      fail(
          "train_from_dataset() needs a program that is minimized; infer_from_dataset() runs any "
          "other");
    if (options.thread < 0 || options.thread > runtime::kMostDevices || options.print_period < 0)
      fail("thread must be from 0 to {}, and print_period 0 or more", runtime::kMostDevices);
    passes::Entry entry{.test = !trains};
    for (const Fetch &fetch : options.fetch_list) entry.fetches.push_back(fetch.name);
    titles_ = options.fetch_info.empty() ? entry.fetches : options.fetch_info;
    if (titles_.size() != entry.fetches.size())
      fail("fetch_info has {} names for the {} of fetch_list", titles_.size(),
           entry.fetches.size());

    if (const auto loss =
            trains ? graph_->source()->getAttrOfType<mlir::StringAttr>(ir::kLossAttr) : nullptr) {
      lossFetch_ = static_cast<int>(llvm::find(entry.fetches, loss.str()) - entry.fetches.begin());
      if (lossFetch_ == std::ssize(entry.fetches)) entry.fetches.push_back(loss.str());
    }

    member_ = trains ? graph_->member.get() : nullptr;
    if (member_ != nullptr) member_->requireSameProgram(*graph_);
    const int threads = engine_->isOnGpu()   ? 1
                        : options.thread > 0 ? options.thread
                                             : dataset.threads;
    const bool areFree = member_ == nullptr || member_->session().pace().allowsHogwild();
    if (areFree && threads > 1 && member_ != nullptr &&
        member_->membership().options().keepsOrder())
      fail("the order of Hogwild threads cannot be fixed, recorded or replayed; use one thread");
    Replicas &main = engine_->prepare(graph_, entry, areFree ? 1 : threads);
    if (member_ != nullptr) member_->use(engine_, main.count());
    addWorkers(main, areFree ? threads : 1);
  }

  /// Returns the number of this process's rows.
  std::int64_t run() {
    const std::unique_ptr<runtime::BatchSource> source = dataset_.open();
    if (member_ == nullptr) {
      runWorkers(*source);
    } else {
      member_->keepSaves();
      member_->meet([&](runtime::Group &trainers) { dataset_.requireOwnFiles(trainers); });
      member_->membership().asMember([&] { runWorkers(*source); });
      frontend::leaveJobAtExit();
    }
    if (options_.debug) printTimes();
    std::int64_t all = rows_;
    std::vector<std::string> absent = source->absentSlots();
    if (dataset_.hasMetSlots) absent.clear();
    if (member_ != nullptr) {
      member_->meet([&](runtime::Group &trainers) {
        runtime::sumCounts(trainers, {&all, 1});
        absent = frontend::commonToAll(trainers, std::move(absent));
      });
    }
    if (all == 0 && (member_ != nullptr || frontend::currentRole().worker_num() == 1))
      fail("the pass has no rows: the data set's files are empty, or set_filelist() gave it none");
    if (all == 0) return 0;
    if (!absent.empty()) runtime::failAbsentSlot("the data set", absent[0]);
    dataset_.hasMetSlots = true;
    return rows_;
  }

 private:
  struct Worker {
    Worker(Replicas &main, const std::vector<TextSlot> &slots, std::int64_t rows)
        : main(main), batches{Batch(slots, rows, main.first()), Batch(slots, rows, main.first())} {}

    Replicas &main;
    std::array<Batch, 2> batches;  ///< The rows of the next step are fetched during this one.
    std::int64_t steps = 0;
    Clock::duration reading{}, computing{};
  };

  void addWorkers(Replicas &main, int count) {
    for (int thread = 0; thread < count; ++thread) {
      Replicas &own =
          count == 1 ? main
                     : copies_.emplace_back(main.first().function(),
                                            std::make_shared<runtime::Devices>(engine_->scope()),
                                            std::max(engine_->threads() / count, 1));
      // This also finds the variables, which the threads must not do at once.
      own.first().check(
          workers_.emplace_back(own, dataset_.slots(), dataset_.batchSize * main.count())
              .batches[0]
              .feeds());
    }
  }

  void runWorkers(runtime::BatchSource &source) {
    runtime::DeviceThreads threads(static_cast<int>(workers_.size()));
    threads.forEach([&](int thread) {
      try {
        work(workers_[thread], source);
      } catch (...) {
        hasFailed_ = true;
        throw;
      }
    });
  }

  void work(Worker &worker, runtime::BatchSource &source) {
    runtime::LossWatch losses;
    worker.batches[0].fill(source);
    for (; worker.batches.at(worker.steps % 2).rows() > 0 && !hasFailed_; ++worker.steps) {
      const Batch &batch = worker.batches.at(worker.steps % 2);
      Batch &next = worker.batches.at(1 - worker.steps % 2);
      const Clock::time_point start = Clock::now();
      if (next.fill(source) && member_ != nullptr)
        member_->session().prefetch(worker.main, next.feeds());
      const Clock::time_point read = Clock::now();
      step(worker.main, batch);
      if (lossFetch_) losses.add(worker.steps + 1, worker.main.first().fetchLater(*lossFetch_));
      if (!engine_->isOnGpu()) losses.flush();
      worker.reading += read - start;
      worker.computing += Clock::now() - read;
      report(worker.main, batch.rows());
    }
    losses.flush();
  }

  void step(Replicas &main, const Batch &batch) {
    if (member_ == nullptr) return main.runAlone(batch.feeds());
    runtime::TrainerSession &session = member_->session();
    if (session.membership().job().has_async()) {
      session.stepConcurrently(main, batch.feeds());
    } else {
      session.step(main, batch.feeds());
    }
  }

  void report(const Replicas &main, std::int64_t rows) {
    const std::scoped_lock lock(mutex_);
    rows_ += rows;
    ++steps_;
    const bool prints =
        !titles_.empty() && options_.print_period > 0 && steps_ % options_.print_period == 0;
    if (!prints && !options_.fetch_handler) return;
    std::vector<Tensor> results;
    results.reserve(titles_.size());
    for (int index = 0; index < std::ssize(titles_); ++index) results.push_back(main.fetch(index));
    if (options_.fetch_handler) options_.fetch_handler(results);
    if (!prints) return;
    std::string line = fmt::format("step {}:", steps_);
    for (std::size_t i = 0; i < results.size(); ++i)
      line += fmt::format(" {} {}", titles_[i], textOf(results[i]));
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }

  void printTimes() const {
    const auto seconds = [](Clock::duration time) {
      return std::chrono::duration<double>(time).count();
    };
    for (const auto &[thread, worker] : llvm::enumerate(workers_)) {
      fmt::print("thread {}: {} steps, {:.3f} s reading, {:.3f} s in steps\n", thread, worker.steps,
                 seconds(worker.reading), seconds(worker.computing));
    }
  }

  std::shared_ptr<frontend::Engine> engine_;
  std::shared_ptr<frontend::Graph> graph_;
  DatasetState &dataset_;
  const PassOptions &options_;
  std::vector<std::string> titles_;
  std::optional<int> lossFetch_;
  Member *member_ = nullptr;  ///< Null unless the steps are those of a job.
  std::deque<Replicas> copies_;
  std::deque<Worker> workers_;
  std::atomic<bool> hasFailed_ = false;
  std::mutex mutex_;
  std::int64_t rows_ = 0;
  std::int64_t steps_ = 0;
};

}  // namespace

std::int64_t Executor::train_from_dataset(const Program &program, const DatasetBase &dataset,
                                          const PassOptions &options) {
  return Pass(engine_, program, Access::state(dataset), options, /*trains=*/true).run();
}

std::int64_t Executor::infer_from_dataset(const Program &program, const DatasetBase &dataset,
                                          const PassOptions &options) {
  return Pass(engine_, program, Access::state(dataset), options, /*trains=*/false).run();
}

}  // namespace fleet
