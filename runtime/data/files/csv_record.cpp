#include "runtime/data/files/csv_record.h"

#include <csv.h>

#include <memory>
#include <new>

namespace fleet::runtime {

std::optional<CsvRecord> parseCsvRecord(std::string_view line, char delimiter,
                                        LineReader *following) {
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT);
  const std::unique_ptr<csv_parser, void (*)(csv_parser *)> owner(&parser, csv_free);
  csv_set_delim(&parser, delimiter);

  struct Progress {
    CsvRecord record;
    bool hasEnded = false;
  } progress;
  const auto onField = [](void *text, std::size_t size, void *state) {
    static_cast<Progress *>(state)->record.fields.emplace_back(static_cast<char *>(text), size);
  };
  const auto onEnd = [](int, void *state) { static_cast<Progress *>(state)->hasEnded = true; };

  for (std::size_t bytes = 0; (bytes += line.size() + 1) <= kMaxLineBytes;) {
    csv_set_blk_size(&parser, bytes);
    // libcsv would end the record at a stray CR. It is slower with a custom terminator, so only
    // lines with a CR get one.
    if (line.find('\r') != std::string_view::npos)
      csv_set_term_func(&parser, [](unsigned char c) -> int { return c == '\n'; });
    for (const std::string_view part : {line, std::string_view("\n")}) {
      if (csv_parse(&parser, part.data(), part.size(), onField, onEnd, &progress) == part.size())
        continue;
      if (csv_error(&parser) == CSV_ENOMEM) throw std::bad_alloc();
      return std::nullopt;
    }
    if (progress.hasEnded) return std::move(progress.record);
    const auto next =
        following != nullptr ? following->peek(progress.record.moreLines++) : std::nullopt;
    if (!next) break;
    line = *next;
  }
  return std::nullopt;
}

}  // namespace fleet::runtime
