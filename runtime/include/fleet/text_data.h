#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "fleet/bad_lines.h"
#include "fleet/dataset.h"
#include "fleet/tensor.h"

namespace fleet {

/// How a line of text holds one sample. docs/reference/data.md has the rules.
enum class TextFormat : std::uint8_t {
  MultiSlot,  ///< For each slot a count, then that many values: `2 0.5 1.5 1 7`.
  SlotValue,  ///< Tokens in any order: `price:0.5 price:1.5 item:7`.
  Criteo,     ///< A label, 13 integers and 26 hexadecimal categories.
  Values,     ///< The values of one dense slot after another, as in CSV: `0.5,1.5,7`.
};

struct TextSlot {
  std::string name;
  DType dtype = DType::Float32;  ///< Float32 or Int64.
  Shape shape;                   ///< The shape of one sample.
  bool ragged = false;  ///< Lets an int64 slot of shape {L} hold up to L ids, padded with -1.
};

struct TextOptions {
  TextFormat format = TextFormat::MultiSlot;
  /// The fields of a sample. Criteo needs float32 [13]; one int64 [26] or 26 int64 [1]; and the
  /// label, int64 [1].
  std::vector<TextSlot> slots;
  /// A shell command that turns each file's unzipped bytes into `format`. If it is empty or "cat",
  /// no command runs.
  std::string pipe_command;
  /// Criteo's categories are hashed to ids below this number, or below 2^63 if it is 0. The other
  /// formats ignore it.
  std::int64_t hash_size = 0;
  /// Lets damaged lines be skipped. If null, the first one is an error.
  std::shared_ptr<BadLines> bad_lines;
  /// Picks the columns of Values and Criteo files whose header does not name them, as in
  /// "price=p1:p8,click=clicked".
  std::string columns;
  /// The ragged slots of SlotValue files that may be absent from every row. Any other slot must
  /// appear in at least one row.
  std::vector<std::string> optional_slots;
};

/// Loads a file, or a folder's files in the order of their names, gzipped or plain.
/// Throws if a damaged row may not be skipped, or there are no rows.
[[nodiscard]] std::unique_ptr<Dataset> open_text(const std::filesystem::path &file_or_folder,
                                                 const TextOptions &options);

/// Loads sentences, one a line, as one sample for each word and each sentence's end. Id 0 is the
/// end mark and 1 is `<unk>`; the most frequent words of `vocabulary_text` follow, up to
/// `vocabulary_size` ids in all.
/// Slots: the preceding words, int64 [context], padded in front with 0; the word, int64 [1].
[[nodiscard]] std::unique_ptr<Dataset> open_ngrams(const std::filesystem::path &text,
                                                   const std::filesystem::path &vocabulary_text,
                                                   int context, std::int64_t vocabulary_size);
/// The vocabulary that open_ngrams builds from `vocabulary_text`, in the order of its ids.
[[nodiscard]] std::vector<std::string> ngram_words(const std::filesystem::path &vocabulary_text,
                                                   std::int64_t vocabulary_size);
/// Loads sentences as the other open_ngrams does, with a vocabulary that `ngram_words` has
/// returned.
[[nodiscard]] std::unique_ptr<Dataset> open_ngrams(const std::filesystem::path &text,
                                                   std::span<const std::string> vocabulary,
                                                   int context);

/// Loads a little-endian, C-order NumPy array of int32, int64, float32 or float64. Float64 is
/// rounded to float32.
[[nodiscard]] Tensor load_npy(const std::filesystem::path &path);

}  // namespace fleet
