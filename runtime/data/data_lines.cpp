#include "runtime/data/data_lines.h"

#include <algorithm>
#include <utility>

#include "runtime/data/text_fields.h"
#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

/// Small enough to be in the cache still when it is parsed.
constexpr std::size_t kChunkBytes = std::size_t{64} << 10;

}  // namespace

DataLines::DataLines(std::vector<std::filesystem::path> files, const TextOptions &options)
    : files_(std::move(files)),
      pipeCommand_(options.pipe_command),
      parser_(makeRowParser(options)) {}

void DataLines::take(std::size_t rows, Chunk &chunk) {
  chunk.text.clear();
  chunk.lines.clear();
  while (file_ < files_.size() && chunk.lines.size() < rows && chunk.text.size() < kChunkBytes) {
    if (!reader_) reader_.emplace(files_[file_], pipeCommand_);
    const std::optional<std::string_view> line = reader_->next();
    if (!line) {
      reader_.reset();
      ++file_;
      mayBeHeader_ = true;
      continue;
    }
    if (std::ranges::all_of(*line, isSeparator)) continue;
    if (std::exchange(mayBeHeader_, false) && parser_->isHeader(*line)) continue;
    chunk.lines.push_back({chunk.text.size(), file_, reader_->number()});
    chunk.text.append(*line).push_back('\n');
  }
  chunk.text.append(kLinePadding, '\n');
}

void DataLines::parse(const Chunk &chunk, const Chunk::Line &line, std::byte *record) const {
  try {
    parser_->parse(chunk.text.data() + line.offset, record);
  } catch (const Error &error) {
    fail("{}, line {}{}: {}", fileOf(line), line.number,
         runsCommand(pipeCommand_) ? " of pipe_command's output" : "", error.what());
  }
}

}  // namespace fleet::runtime
