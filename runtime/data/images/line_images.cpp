#include <algorithm>
#include <cmath>
#include <utility>

#include "fleet/image_sets.h"
#include "runtime/base/fail.h"
#include "runtime/data/files/line_reader.h"
#include "runtime/data/images/batch_rows.h"
#include "runtime/data/images/list_file.h"
#include "runtime/data/images/resize.h"

namespace fleet {
namespace runtime {
namespace {

struct EncodedLine {
  std::string file;
  std::vector<std::int64_t> ids;
  std::int64_t leastColumns = 0;
};

/// The number of columns that give CTC enough frames for a label. CTC needs a blank between
/// repeated characters.
std::int64_t columnsFor(std::span<const std::int64_t> label, const LineImageOptions &options) {
  if (options.frames <= 0 || label.empty()) return 0;
  std::int64_t frames = std::ssize(label);
  for (std::size_t next = 1; next < label.size(); ++next)
    frames += label[next] == label[next - 1] ? 1 : 0;
  const std::int64_t columnsPerFrame = options.width / options.frames;
  if (frames > options.frames) {
    fail("it needs {} frames for CTC, but the model has {}; raise --image_size to {} or more",
         frames, options.frames, frames * columnsPerFrame);
  }
  return (frames - 1) * columnsPerFrame + 1;
}

class LineImages final : public Dataset {
 public:
  LineImages(std::vector<EncodedLine> lines, LineImageOptions options)
      : lines_(std::move(lines)), options_(std::move(options)) {}

  [[nodiscard]] std::int64_t size() const override { return std::ssize(lines_); }

  [[nodiscard]] std::string file_of(std::int64_t sample) const override {
    return lines_.at(sample).file;
  }

  [[nodiscard]] std::vector<Slot> slots() const override {
    return {{DType::Float32, {1, options_.height, options_.width}},
            {DType::Int64, {1}},
            {DType::Int64, {kAnyLength}}};
  }

  [[nodiscard]] std::int64_t length(std::int64_t sample, int /*slot*/) const override {
    return std::ssize(lines_.at(sample).ids);
  }

  void read(std::span<const std::int64_t> samples, std::span<const Tensor> batch) const override {
    checkPaddedBatch(*this, samples, batch);
    const std::span pixels = batch[0].values<float>();
    const std::span columns = batch[1].values<std::int64_t>();
    const std::span ids = batch[2].values<std::int64_t>();
    const std::int64_t room = batch[2].shape()[1];
    forEachRow(samples, options_.threads, [&](std::int64_t row) {
      const EncodedLine &line = lines_[samples[row]];
      columns[row] = std::max(readImage(line.file, &pixels[row * options_.height * options_.width]),
                              line.leastColumns);
      std::ranges::copy(line.ids, ids.begin() + row * room);
    });
  }

 private:
  /// Writes the line's pixels to `out`, and returns the number of columns that they fill.
  std::int64_t readImage(const std::string &path, float *out) const {
    const ImageFile file(path);
    const Region all{0, 0, static_cast<double>(file.width()), static_cast<double>(file.height())};
    const std::int64_t columns = std::clamp<std::int64_t>(
        std::llround(all.width * static_cast<double>(options_.height) / all.height), 1,
        options_.width);
    const std::int64_t plane = options_.height * columns;
    std::vector<float> colors(3 * plane);
    resize(file, all, {columns, options_.height}, colors.data());

    const float *red = colors.data();
    for (std::int64_t y = 0; y < options_.height; ++y, out += options_.width) {
      for (std::int64_t x = 0; x < columns; ++x, ++red) {
        // Grey is rounded to whole levels, so that white paper is exactly the padding's 0.
        const int grey = static_cast<int>(
            std::lrint(0.299F * red[0] + 0.587F * red[plane] + 0.114F * red[2 * plane]));
        out[x] = static_cast<float>(255 - grey) / 255;
      }
      std::fill(out + columns, out + options_.width, 0.F);
    }
    return columns;
  }

  std::vector<EncodedLine> lines_;
  LineImageOptions options_;
};

}  // namespace
}  // namespace runtime

std::unique_ptr<Dataset> open_line_images(
    std::vector<LineImage> lines,
    const std::function<std::vector<std::int64_t>(std::string_view)> &encode,
    const LineImageOptions &options) {
  runtime::checkSide("height", options.height);
  runtime::checkSide("width", options.width);
  runtime::checkThreads(options.threads);
  std::vector<runtime::EncodedLine> encoded;
  encoded.reserve(lines.size());
  for (LineImage &listed : lines) {
    const LineImage line = std::move(listed);  // Frees the list as the data set grows.
    if (!runtime::isFile(line.file)) fail("there is no image '{}'", line.file.string());
    try {
      std::vector<std::int64_t> ids = encode(line.text);
      for (const std::int64_t id : ids) {
        if (id < 0) fail("the id {} is negative, and would be taken for padding", id);
      }
      const std::int64_t columns = runtime::columnsFor(ids, options);
      encoded.push_back({line.file.string(), std::move(ids), columns});
    } catch (const Error &error) {
      const std::string message =
          fmt::format("the text of {}: {}", line.file.string(), error.what());
      if (!options.bad_lines) throw Error(message);
      options.bad_lines->skip(line.file, 0, message);
      if (encoded.empty() && &listed == &lines.back()) runtime::failAllBad(message);
    }
  }
  return std::make_unique<runtime::LineImages>(std::move(encoded), options);
}

}  // namespace fleet
