#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fleet/dataset.h"

namespace fleet {

/// Labelled images of one shape. They stay bytes in memory and become floats as they are read.
class ImageDataset final : public Dataset {
 public:
  /// The values that pixels 0 and 255 take.
  struct Range {
    float black;
    float white;
  };

  /// `pixels` holds one image of `shape` for each of `labels`, of which there is at least one.
  ImageDataset(Shape shape, Range range, std::vector<std::uint8_t> pixels,
               std::vector<std::uint8_t> labels);

  [[nodiscard]] std::int64_t size() const override { return std::ssize(labels_); }
  [[nodiscard]] std::vector<Slot> slots() const override { return slots_; }
  void read(std::span<const std::int64_t> samples, std::span<const Tensor> batch) const override;

 private:
  std::vector<Slot> slots_;
  Range range_;
  std::vector<std::uint8_t> pixels_;
  std::vector<std::uint8_t> labels_;
};

}  // namespace fleet
