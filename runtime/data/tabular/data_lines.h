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
    /// If set, the line's text is the error that its record's fields caused.
    bool isError = false;
  };

  struct Fault {
    Line line;
    std::string message;
  };

  /// What DataLines::settle needs to know of a chunk.
  struct Outcome {
    std::vector<Fault> faults;
    /// The files that ended in this chunk, each with its number of rows.
    std::map<std::size_t, std::int64_t> endedFiles;
  };

  std::size_t index = 0;  ///< The chunk's position in the order in which chunks were taken.
  std::string text;
  std::vector<Line> lines;
  Outcome outcome;
  /// The ids to which the records of these lines point. The next take() frees them.
  std::unique_ptr<ListStore> lists;
};

/// The rows of a list of files: their lines, less blank ones and headers.
class DataLines {
 public:
  /// Throws if the slots do not fit the format. Each file is opened when it is reached.
  DataLines(std::vector<std::filesystem::path> files, const TextOptions &options);

  [[nodiscard]] const RecordLayout &layout() const { return parser_->layout(); }
  [[nodiscard]] std::vector<std::string> absentSlots() const { return parser_->absentSlots(); }
  [[nodiscard]] std::string fileOf(const Chunk::Line &line) const { return files_[line.file]; }

  /// Refills `chunk` with up to `rows` lines, fewer if they are long. The chunk is empty only at
  /// the end of the files. One thread at a time may call take().
  void take(std::size_t rows, Chunk &chunk);

  /// Parses a line into `record`. Any thread may call this at any time. An Error names the file,
  /// the line and the slot. If lines may be skipped, the error is noted in the chunk instead, and
  /// the result is false.
  [[nodiscard]] bool parse(Chunk &chunk, const Chunk::Line &line, std::byte *record) const;

  /// Counts a parsed chunk's bad lines. It must be called for each chunk, even an empty one, on any
  /// thread. Bad lines are counted in the files' order, whichever chunk is done first, so the call
  /// may throw another chunk's Error.
  void countBadLines(Chunk &chunk);

 private:
  struct BadFile {
    std::int64_t lines = 0;
    std::string firstError;
  };

  /// Both methods append the file's next row to `chunk`, and return false at the end of the file.
  [[nodiscard]] bool takeLine(Chunk &chunk);
  [[nodiscard]] bool takeRecord(Chunk &chunk);

  std::vector<std::filesystem::path> files_;
  std::string pipeCommand_;
  std::unique_ptr<const RowParser> parser_;
  TableFormat format_;  ///< The format has no roles unless the files are delimited.
  std::size_t file_ = 0;
  std::optional<LineReader> reader_;
  std::optional<TableReader> table_;
  bool mayBeHeader_ = true;
  std::int64_t rowsOfFile_ = 0;

  std::shared_ptr<BadLines> badLines_;
  std::size_t taken_ = 0;
  std::mutex counting_;
  std::size_t counted_ = 0;
  /// The outcomes that wait for earlier chunks to be counted.
  std::map<std::size_t, Chunk::Outcome> waiting_;
  std::map<std::size_t, BadFile> badFiles_;
};

}  // namespace fleet::runtime
