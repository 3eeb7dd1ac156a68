#include "runtime/data/tabular/data_lines.h"

#include <algorithm>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/data/files/text_fields.h"

namespace fleet::runtime {
namespace {

/// A chunk is small enough to be in the cache still when it is parsed.
constexpr std::size_t kChunkBytes = std::size_t{64} << 10;

[[noreturn]] void failEmpty(std::span<const ColumnRole> roles, std::size_t field) {
  for (const ColumnRole &role : roles) {
    if (role.width == 1 && field == 0) fail("the field of '{}' is empty", role.name);
    if (field < role.width)
      fail("field {} of the {} of '{}' is empty", field + 1, role.width, role.name);
    field -= role.width;
  }
  fail("the line has an empty field, and more fields than the slots have values");
}

/// Writes a record as the line that a parser reads.
void appendFields(Fields fields, const TableFormat &format, std::string &text) {
  const bool mayBeEmpty = format.takesEmptyFields;
  while (!mayBeEmpty && fields.size() > 1 && fields.back().empty())
    fields = fields.first(fields.size() - 1);
  for (std::size_t index = 0; index < fields.size(); ++index) {
    const std::string_view field = fields[index];
    if (field.empty() && !mayBeEmpty) failEmpty(format.roles, index);
    if (field.find('\n') != std::string_view::npos)
      fail("a field has {}, which is not a number", quote(field));
    text.append(field).push_back('\t');
  }
  text.back() = '\n';
}

}  // namespace

DataLines::DataLines(std::vector<std::filesystem::path> files, const TextOptions &options)
    : files_(std::move(files)),
      pipeCommand_(options.pipe_command),
      parser_(makeRowParser(options)),
      format_{.roles = parser_->roles(),
              .columns = options.columns,
              .isKey = resemblesNumber,
              .isData = [this](std::string_view field) { return parser_->hasData(field); },
              .takesEmptyFields = options.format == TextFormat::Criteo},
      badLines_(options.bad_lines) {}

void DataLines::take(std::size_t rows, Chunk &chunk) {
  chunk.text.clear();
  chunk.lines.clear();
  chunk.outcome = {};
  chunk.lists = std::make_unique<ListStore>();
  chunk.index = taken_++;
  while (file_ < files_.size() && chunk.lines.size() < rows && chunk.text.size() < kChunkBytes) {
    if (!reader_) {
      reader_.emplace(files_[file_], pipeCommand_);
      if (!format_.roles.empty()) table_.emplace(*reader_, format_);
    }
    if (table_ ? takeRecord(chunk) : takeLine(chunk)) {
      ++rowsOfFile_;
      continue;
    }
    table_.reset();
    reader_.reset();
    chunk.outcome.endedFiles[file_++] = std::exchange(rowsOfFile_, 0);
    mayBeHeader_ = true;
  }
  chunk.text.append(kLinePadding, '\n');
}

bool DataLines::takeLine(Chunk &chunk) {
  while (const std::optional<std::string_view> line = reader_->next()) {
    if (std::ranges::all_of(*line, isSeparator)) continue;
    if (std::exchange(mayBeHeader_, false) && !parser_->hasData(*line)) continue;
    chunk.lines.push_back({chunk.text.size(), file_, reader_->number()});
    chunk.text.append(*line).push_back('\n');
    return true;
  }
  return false;
}

bool DataLines::takeRecord(Chunk &chunk) {
  if (!table_->next()) return false;
  Chunk::Line &line =
      chunk.lines.emplace_back(Chunk::Line{chunk.text.size(), file_, table_->number()});
  if (const std::optional<std::string_view> plain = table_->plainLine()) {
    chunk.text.append(*plain).push_back('\n');
    return true;
  }
  try {
    appendFields(table_->fields(), format_, chunk.text);
  } catch (const Error &error) {
    // The error is reported in file order, like that of a line that does not parse.
    line.isError = true;
    chunk.text.erase(line.offset).append(error.what()).push_back('\0');
  }
  return true;
}

bool DataLines::parse(Chunk &chunk, const Chunk::Line &line, std::byte *record) const {
  try {
    if (line.isError) throw Error(chunk.text.data() + line.offset);
    parser_->parse(chunk.text.data() + line.offset, record, *chunk.lists);
    return true;
  } catch (const Error &error) {
    std::string message =
        fmt::format("{}, line {}{}: {}", fileOf(line), line.number,
                    runsCommand(pipeCommand_) ? " of pipe_command's output" : "", error.what());
    if (!badLines_) throw Error(message);
    chunk.outcome.faults.push_back({line, std::move(message)});
    return false;
  }
}

void DataLines::countBadLines(Chunk &chunk) {
  if (!badLines_) return;
  const std::scoped_lock lock(counting_);
  waiting_[chunk.index] = std::move(chunk.outcome);
  // After an error, `counted_` stays at a chunk that is gone, so nothing more is counted.
  for (; const auto next = waiting_.extract(counted_); ++counted_) {
    for (const auto &[line, message] : next.mapped().faults) {
      badLines_->skip(files_[line.file], line.number, message);
      if (BadFile &bad = badFiles_[line.file]; bad.lines++ == 0) bad.firstError = message;
    }
    for (const auto &[file, rows] : next.mapped().endedFiles) {
      const auto bad = badFiles_.extract(file);
      if (bad && bad.mapped().lines == rows) failAllBad(bad.mapped().firstError);
    }
  }
}

}  // namespace fleet::runtime
