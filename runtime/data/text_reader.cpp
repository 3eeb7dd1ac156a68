#include "runtime/data/text_reader.h"

#include <exception>
#include <mutex>
#include <utility>

#include "runtime/data/data_lines.h"

namespace fleet::runtime {
namespace {

class TextStream final : public BatchSource {
 public:
  TextStream(std::vector<std::filesystem::path> files, const TextOptions &options)
      : lines_(std::move(files), options) {}

  std::int64_t next(std::span<const Tensor> batch) override {
    const std::int64_t capacity = capacityOf(batch);
    BatchWriter writer(lines_.layout(), batch, capacity);
    std::vector<std::byte> record(lines_.layout().bytes);
    Chunk chunk;
    std::int64_t rows = 0;
    while (rows < capacity && take(capacity - rows, chunk)) {
      try {
        for (const Chunk::Line &line : chunk.lines) {
          lines_.parse(chunk, line, record.data());
          writer.append(record.data());
        }
      } catch (...) {
        const std::scoped_lock lock(mutex_);
        if (!error_) error_ = std::current_exception();
        throw;
      }
      rows += std::ssize(chunk.lines);
    }
    return rows;
  }

 private:
  bool take(std::size_t rows, Chunk &chunk) {
    const std::scoped_lock lock(mutex_);
    if (error_) std::rethrow_exception(error_);
    try {
      lines_.take(rows, chunk);
    } catch (...) {
      error_ = std::current_exception();
      throw;
    }
    return !chunk.lines.empty();
  }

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
