#include "runtime/data/tabular/text_reader.h"

#include <exception>
#include <mutex>
#include <utility>

#include "runtime/data/tabular/data_lines.h"

namespace fleet::runtime {
namespace {

class TextStream final : public BatchSource {
 public:
  TextStream(std::vector<std::filesystem::path> files, const TextOptions &options)
      : lines_(std::move(files), options) {}

  std::int64_t fill(std::span<Tensor> batch) override {
    const std::int64_t capacity = capacityOf(batch);
    BatchWriter writer(lines_.layout(), batch, capacity);
    std::vector<std::byte> record(lines_.layout().bytes);
    Chunk chunk;
    std::int64_t rows = 0;
    std::unique_lock lock(mutex_, std::defer_lock);
    try {
      while (rows < capacity) {
        lock.lock();
        if (error_) std::rethrow_exception(error_);
        lines_.take(capacity - rows, chunk);
        lock.unlock();
        for (const Chunk::Line &line : chunk.lines) {
          if (!lines_.parse(chunk, line, record.data())) continue;
          writer.append(record.data());
          ++rows;
        }
        lines_.countBadLines(chunk);
        if (chunk.lines.empty()) break;
      }
    } catch (...) {
      if (!lock.owns_lock()) lock.lock();
      if (!error_) error_ = std::current_exception();
      throw;
    }
    writer.padLists(batch);
    return rows;
  }

  std::vector<std::string> absentSlots() const override { return lines_.absentSlots(); }

 private:
  std::mutex mutex_;
  DataLines lines_;
  std::exception_ptr error_;
};

}  // namespace

BatchSource::~BatchSource() = default;

std::unique_ptr<BatchSource> streamText(std::vector<std::filesystem::path> files,
                                        const TextOptions &options) {
  return std::make_unique<TextStream>(std::move(files), options);
}

}  // namespace fleet::runtime
