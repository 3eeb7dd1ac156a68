#pragma once

// The reader of every delimited file. docs/reference/data.md has the rules.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/files/columns.h"
#include "runtime/data/files/csv_record.h"
#include "runtime/data/files/line_reader.h"

namespace fleet::runtime {

using Fields = std::span<const std::string_view>;

/// What one kind of delimited file holds.
struct TableFormat {
  /// The roles, in the order that they have in a file without a header. At most one is not a
  /// Kind::Value.
  std::vector<ColumnRole> roles;
  std::string columns;  ///< The user's choice of columns, as ColumnChoice takes it.
  /// A line is a sample if `isKey` accepts the first field of role `key`.
  std::size_t key = 0;
  std::function<bool(std::string_view)> isKey;
  /// A first line that is neither a sample nor a known header is a damaged sample if one of its
  /// fields is data. Otherwise the file is refused.
  std::function<bool(std::string_view)> isData;
  bool takesEmptyFields = false;  ///< For rows of numbers: an empty field is a missing value.
  /// Lets a key that comes before a text contain spaces, as a path may.
  bool keyHasSpaces = false;
  bool keepsEmptyText = false;  ///< A line of `""` is a record, as pandas writes a missing text.
};

class TableReader {
 public:
  /// `lines` must outlive the reader.
  TableReader(LineReader &lines, TableFormat format);

  /// Moves to the next record that is not blank or the header. Returns false at the end.
  [[nodiscard]] bool next();
  /// The line on which the record begins.
  [[nodiscard]] std::int64_t number() const { return number_; }

  /// The record's line, if the line has just the roles' values, in order and without quotes,
  /// between tabs, commas or spaces. A parser of numbers can then read it in place.
  [[nodiscard]] std::optional<std::string_view> plainLine() const;
  /// The roles' values, without the spaces around them. Throws if the record does not fit.
  [[nodiscard]] Fields fields();

 private:
  [[nodiscard]] bool nextLine();
  /// Whether the first line is the header 0,1,2 that pandas gives to columns without names. Throws
  /// if it may as well be a sample.
  [[nodiscard]] bool isNumberedHeader();
  /// Looks at the first line, and returns whether it is a header.
  [[nodiscard]] bool start();
  [[nodiscard]] bool startAsSample(char delimiter);
  void startAsHeader(char delimiter);
  void startWithoutHeader();
  void setColumns(ColumnPicks picks, std::size_t count);
  /// Whether `holds` is true of at least half of the next few samples. The first line may be odd.
  [[nodiscard]] bool holdsForMost(char delimiter, const std::function<bool(Fields)> &holds) const;
  void refuseUnnamedColumns() const;
  void refuseEnclosedSamples() const;

  void splitRecord();
  /// Tries the delimiters on a line of a file that has no header. Returns whether it is a sample.
  bool splitAtAnyDelimiter();
  void split(char delimiter);
  void splitUnquoted(char delimiter);
  void extendKey();
  void takeOffQuotes(char delimiter);
  [[nodiscard]] bool hasKey(Fields fields) const;
  [[nodiscard]] bool endsWithFreeColumn() const {
    return freeColumn_ && *freeColumn_ + 1 == count_;
  }
  void refuseComma(std::string_view field) const;

  LineReader &lines_;
  TableFormat format_;
  ColumnChoice choice_;
  std::size_t values_ = 0;               ///< The number of values in all roles together.
  std::optional<std::size_t> freeRole_;  ///< The role that is not a Kind::Value.

  bool hasStarted_ = false;
  bool hasHeader_ = false;
  bool hasQuotedHeader_ = false;
  bool isInOrder_ = false;
  /// In a file without a header, whether further tabs are part of the last text.
  bool textHasTabs_ = false;
  std::optional<char> delimiter_;  ///< The file's delimiter. If it is unset, each line has its own.
  ColumnPicks picks_;              ///< The roles' columns. If this is empty, all fields are taken.
  std::size_t count_ = 0;          ///< The fields of a record, or 0 for any number.
  std::optional<std::size_t> freeColumn_;

  std::string_view line_;
  std::string lineCopy_;  ///< Keeps the first line, or one with quotes, while later ones are read.
  std::int64_t number_ = 0;
  bool hasQuote_ = false;
  bool isSplit_ = false;
  char splitAt_ = ',';  ///< The delimiter of `all_`.
  CsvRecord unquoted_;
  std::vector<std::string_view> all_;
  std::vector<std::string_view> picked_;
};

/// Calls `onRecord` with the fields of each record. An Error gets the file and the line in front,
/// and skips the record if `badLines` allows it. `onSkip` is then called in its place.
void forEachRecord(LineReader &lines, TableFormat format, BadLines *badLines,
                   const std::function<void(Fields)> &onRecord,
                   const std::function<void()> &onSkip = {});

}  // namespace fleet::runtime
