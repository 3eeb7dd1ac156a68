#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fleet/text_data.h"
#include "runtime/data/line_reader.h"
#include "runtime/data/row_parser.h"

namespace fleet::runtime {

/// Lines that one thread has taken, to parse while others take more.
struct Chunk {
  struct Line {
    std::size_t offset;
    std::size_t file;
    std::int64_t number;
  };

  std::string text;
  std::vector<Line> lines;
};

/// The rows of a list of files: their lines, less blank ones and headers.
class DataLines {
 public:
  /// Throws if the slots do not fit the format. Each file is opened when it is reached.
  DataLines(std::vector<std::filesystem::path> files, const TextOptions &options);

  [[nodiscard]] const RecordLayout &layout() const { return parser_->layout(); }
  [[nodiscard]] std::string fileOf(const Chunk::Line &line) const { return files_[line.file]; }

  /// Refills `chunk` with up to `rows` lines, fewer if they are long. It is empty only at the end.
  /// One thread at a time may call this.
  void take(std::size_t rows, Chunk &chunk);

  /// Any thread may call this at any time. An Error names the file, the line and the slot.
  void parse(const Chunk &chunk, const Chunk::Line &line, std::byte *record) const;

 private:
  std::vector<std::filesystem::path> files_;
  std::string pipeCommand_;
  std::unique_ptr<const RowParser> parser_;
  std::size_t file_ = 0;
  std::optional<LineReader> reader_;
  bool mayBeHeader_ = true;
};

}  // namespace fleet::runtime
