#include "runtime/data/tabular/rows.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "runtime/base/fail.h"
#include "runtime/base/memory.h"
#include "runtime/data/batches/check_batch.h"
#include "runtime/data/batches/splits.h"
#include "runtime/data/tabular/data_lines.h"

namespace fleet {
namespace runtime {
namespace {

/// Threads reserve records in the order in which they take lines, and fill them in any order.
class Loader {
 public:
  Loader(DataLines &lines, ListStores &lists)
      : lines_(lines), lists_(lists), records_(lines.layout().bytes) {}

  Records run(int threads) && {
    {
      std::vector<std::jthread> helpers;
      for (int i = 1; i < threads; ++i) helpers.emplace_back([this] { work(); });
      work();
    }
    if (error_) std::rethrow_exception(error_);
    std::ranges::sort(skipped_);
    records_.erase(skipped_);
    return std::move(records_);
  }

 private:
  static constexpr std::size_t kChunkRows = 1024;

  void work() {
    Chunk chunk;
    std::vector<std::byte *> places;
    std::unique_lock lock(mutex_);
    while (!error_) {
      const std::size_t first = records_.size();
      try {
        lines_.take(kChunkRows, chunk);
        if (chunk.lines.empty()) return lines_.countBadLines(chunk);
        makeRoom(chunk, places);
        lock.unlock();
        std::vector<std::size_t> skipped;
        for (std::size_t i = 0; i < places.size(); ++i) {
          if (!lines_.parse(chunk, chunk.lines[i], places[i])) skipped.push_back(first + i);
        }
        lock.lock();
        lists_.push_back(std::move(chunk.lists));
        skipped_.insert(skipped_.end(), skipped.begin(), skipped.end());
        lines_.countBadLines(chunk);
      } catch (...) {
        if (!lock.owns_lock()) lock.lock();
        // The earliest error wins, so that the message does not depend on the threads.
        if (error_ && errorRow_ < first) return;
        error_ = std::current_exception();
        errorRow_ = first;
      }
    }
  }

  void makeRoom(const Chunk &chunk, std::vector<std::byte *> &places) {
    const std::size_t bytes = lines_.layout().bytes;
    const std::size_t rows = records_.size() + chunk.lines.size();
    const std::string what =
        fmt::format("loading {} rows, up to line {} of {},", rows, chunk.lines.back().number,
                    lines_.fileOf(chunk.lines.back()));
    requireMemory(what, chunk.lines.size() * bytes, records_.size() * bytes);
    try {
      places.resize(chunk.lines.size());
      for (std::byte *&place : places) place = records_.push();
    } catch (const std::bad_alloc &) {
      failAllocation(what, rows * bytes);
    }
  }

  std::mutex mutex_;
  DataLines &lines_;
  ListStores &lists_;
  Records records_;
  std::vector<std::size_t> skipped_;  ///< The records of bad lines.
  std::exception_ptr error_;
  std::size_t errorRow_ = 0;
};

class RecordBatches final : public BatchSource {
 public:
  RecordBatches(const RecordLayout &layout, const Records &records,
                std::vector<std::string> absentSlots)
      : layout_(layout), records_(records), absentSlots_(std::move(absentSlots)) {}

  std::int64_t fill(std::span<Tensor> batch) override {
    const std::int64_t capacity = capacityOf(batch);
    BatchWriter writer(layout_, batch, capacity);
    const std::int64_t first = next_.fetch_add(capacity);
    const auto rows = std::clamp<std::int64_t>(std::ssize(records_) - first, 0, capacity);
    for (std::int64_t i = 0; i < rows; ++i) writer.append(records_[first + i]);
    writer.padLists(batch);
    return rows;
  }

  std::vector<std::string> absentSlots() const override { return absentSlots_; }

 private:
  const RecordLayout &layout_;
  const Records &records_;
  std::vector<std::string> absentSlots_;
  std::atomic<std::int64_t> next_ = 0;
};

}  // namespace

Rows Rows::load(const std::vector<std::filesystem::path> &files, const TextOptions &options,
                int threads) {
  if (threads <= 0) fail("loading text needs at least one thread, not {}", threads);
  DataLines lines(files, options);
  try {
    ListStores lists;
    Records records = Loader(lines, lists).run(threads);
    return {lines.layout(), std::move(records), std::move(lists), lines.absentSlots()};
  } catch (const std::bad_alloc &) {
    rethrowNamingMemory(nameFiles(files));
  }
}

void Rows::read(std::span<const std::int64_t> samples, std::span<const Tensor> batch) const {
  checkBatch(layout_.slots, size(), samples, batch);
  BatchWriter writer(layout_, batch, std::ssize(samples));
  for (const std::int64_t sample : samples) writer.append(records_[sample]);
}

void Rows::requireEverySlot(std::string_view name) const {
  if (!absentSlots_.empty()) failAbsentSlot(name, absentSlots_[0]);
}

std::unique_ptr<BatchSource> Rows::batches() const {
  return std::make_unique<RecordBatches>(layout_, records_, absentSlots_);
}

}  // namespace runtime

std::unique_ptr<Dataset> open_text(const std::filesystem::path &file_or_folder,
                                   const TextOptions &options) {
  std::error_code ignored;
  const bool isFolder = std::filesystem::is_directory(file_or_folder, ignored);
  auto rows = std::make_unique<runtime::Rows>(runtime::Rows::load(
      isFolder ? runtime::dataFilesIn(file_or_folder).announced() : std::vector{file_or_folder},
      options, 1));
  if (rows->size() == 0) fail("{} has no rows of data", file_or_folder.string());
  rows->requireEverySlot(file_or_folder.string());
  return rows;
}

}  // namespace fleet
