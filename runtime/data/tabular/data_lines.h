#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "fleet/text_data.h"
#include "runtime/data/files/line_reader.h"
#include "runtime/data/files/table_reader.h"
#include "runtime/data/tabular/row_parser.h"

namespace fleet::runtime {

/// Lines that one thread has taken, to parse while others take more.
struct Chunk {
  struct Line {
    std::size_t offset;
    std::size_t file;
    std::int64_t number;
    bool isError = false;  ///< The text says why the record's fields make no line.
  };

  struct Fault {
    Line line;
    std::string message;
  };

  /// What DataLines::settle needs to know of a chunk.
  struct Outcome {
    std::vector<Fault> faults;
    std::map<std::size_t, std::int64_t> endedFiles;  ///< With the rows that each had.
  };

  std::size_t index = 0;  ///< In the order of taking.
  std::string text;
  std::vector<Line> lines;
  Outcome outcome;
};

/// The rows of a list of files: their lines, less blank ones and headers.
class DataLines {
 public:
  /// Throws if the slots do not fit the format. Each file is opened when it is reached.
  DataLines(std::vector<std::filesystem::path> files, const TextOptions &options);

  [[nodiscard]] const RecordLayout &layout() const { return parser_->layout(); }
  [[nodiscard]] std::vector<std::string> absentSlots() const { return parser_->absentSlots(); }
  [[nodiscard]] std::string fileOf(const Chunk::Line &line) const { return files_[line.file]; }

  /// Refills `chunk` with up to `rows` lines, fewer if they are long. It is empty only at the end.
  /// One thread at a time may call this.
  void take(std::size_t rows, Chunk &chunk);

  /// Any thread may call this at any time. An Error names the file, the line and the slot. If lines
  /// may be skipped, it notes that error in the chunk instead, and returns false.
  [[nodiscard]] bool parse(Chunk &chunk, const Chunk::Line &line, std::byte *record) const;

  /// Must follow for each chunk, even an empty one, on any thread. Bad lines are counted
  /// in the files' order, whichever chunk is done first, so this may throw another chunk's Error.
  void settle(Chunk &chunk);

 private:
  struct BadFile {
    std::int64_t lines = 0;
    std::string firstError;
  };

  /// These append the file's next row, and return false at its end.
  [[nodiscard]] bool takeLine(Chunk &chunk);
  [[nodiscard]] bool takeRecord(Chunk &chunk);

  std::vector<std::filesystem::path> files_;
  std::string pipeCommand_;
  std::unique_ptr<const RowParser> parser_;
  TableFormat format_;  ///< It has no roles unless the files are delimited.
  std::size_t file_ = 0;
  std::optional<LineReader> reader_;
  std::optional<TableReader> table_;
  bool mayBeHeader_ = true;
  std::int64_t rowsOfFile_ = 0;

  std::shared_ptr<BadLines> badLines_;
  std::size_t taken_ = 0;
  std::mutex settling_;
  std::size_t settled_ = 0;
  std::map<std::size_t, Chunk::Outcome> waiting_;  ///< For the chunks before them.
  std::map<std::size_t, BadFile> badFiles_;
};

}  // namespace fleet::runtime
