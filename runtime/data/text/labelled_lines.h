#pragma once

#include <string>

#include "runtime/data/files/table_reader.h"
#include "runtime/data/files/text_fields.h"

namespace fleet::runtime {

/// The files of labelled sentences. Their fields are the label and the text.
[[nodiscard]] inline TableFormat labelledSentences(std::string columns) {
  return {.roles = {labelRole(), textRole()},
          .columns = std::move(columns),
          .isKey = [](std::string_view field) { return parseInteger(field).has_value(); },
          .isData = resemblesNumber};
}

}  // namespace fleet::runtime
