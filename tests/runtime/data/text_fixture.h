#pragma once

#include <fmt/format.h>

#include <numeric>
#include <thread>

#include "fleet/text_data.h"
#include "runtime/data/tabular/text_reader.h"
#include "tests/runtime/data/fixture.h"

namespace fleet {

using Ids = std::vector<std::int64_t>;

inline std::vector<Tensor> readAll(const Dataset &dataset) {
  Ids samples(dataset.size());
  std::iota(samples.begin(), samples.end(), 0);
  return readSamples(dataset, samples);
}

inline std::string bytesOf(const std::vector<Tensor> &batch) {
  std::string bytes;
  for (const Tensor &tensor : batch) {
    bytes.append(reinterpret_cast<const char *>(tensor.bytes().data()), tensor.bytes().size());
  }
  return bytes;
}

inline TextOptions criteoOptions(std::int64_t hashSize = 0) {
  return {.format = TextFormat::Criteo,
          .slots = {{"dense", DType::Float32, {13}},
                    {"ids", DType::Int64, {26}},
                    {"label", DType::Int64, {1}}},
          .hash_size = hashSize};
}

/// For the rows of numberedRows.
inline TextOptions idOptions(const std::string &command = "") {
  return {.slots = {{"id", DType::Int64, {1}}}, .pipe_command = command};
}

inline std::string numberedRows(std::int64_t begin, std::int64_t end) {
  std::string text;
  for (std::int64_t id = begin; id < end; ++id) text += fmt::format("1 {}\n", id);
  return text;
}

inline Ids idsBelow(std::int64_t end) {
  Ids ids(end);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

inline Ids sorted(Ids ids) {
  std::ranges::sort(ids);
  return ids;
}

/// What a source of one id a row has left, thread after thread.
inline Ids drain(runtime::BatchSource &source, std::int64_t batchSize = 100, int threads = 1) {
  std::vector<Ids> parts(threads);
  const auto work = [&](Ids &part) {
    const std::vector batch{Tensor(DType::Int64, {batchSize, 1})};
    while (const std::int64_t rows = source.next(batch)) {
      std::copy_n(batch[0].values<std::int64_t>().begin(), rows, std::back_inserter(part));
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int i = 1; i < threads; ++i) helpers.emplace_back(work, std::ref(parts[i]));
    work(parts[0]);
  }
  Ids ids;
  for (const Ids &part : parts) ids.insert(ids.end(), part.begin(), part.end());
  return ids;
}

class TextTest : public FolderTest {
 protected:
  std::vector<Tensor> parse(std::string_view text, const TextOptions &options) {
    return readAll(*open_text(write("rows.txt", text), options));
  }

  std::string errorFor(std::string_view text, const TextOptions &options) {
    return errorOf([&] { return parse(text, options); });
  }
};

}  // namespace fleet
