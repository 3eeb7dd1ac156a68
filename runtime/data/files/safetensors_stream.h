#pragma once

// Writing and reading tensors that are never in memory as a whole.

#include <fstream>
#include <map>

#include "fleet/tensor.h"
#include "runtime/base/files.h"

namespace fleet {

struct StreamedTensor {
  std::string name;
  DType dtype = DType::Float32;
  Shape shape;
  ByteSource write;  ///< Gives all the tensor's bytes, in order.
};

[[nodiscard]] StreamedTensor streamed(const std::string &name, const Tensor &tensor);

/// Writes a file as save_safetensors() does, from streamed tensors.
void writeSafetensors(const std::filesystem::path &path, std::vector<StreamedTensor> tensors);

/// Gives `sink` the bytes that writeSafetensors() would write. `file` names the output in errors.
void streamSafetensors(const std::string &file, std::vector<StreamedTensor> tensors,
                       const ByteSink &sink);

/// Reads a file as load_safetensors() does, but one part of a tensor at a time.
class SafetensorsReader {
 public:
  struct Encoding;
  /// A tensor as the header describes it. Offsets count from the end of the header.
  struct Entry {
    std::string name;
    const Encoding *encoding;
    DType
        dtype;  ///< The widened() type of the elements, which can be read as any type that has it.
    Shape shape;
    std::int64_t begin, end;
  };

  explicit SafetensorsReader(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path &path() const { return path_; }
  [[nodiscard]] const std::map<std::string, Entry> &entries() const { return entries_; }
  /// Fills `part` with the elements from `first` on.
  void read(const Entry &entry, std::int64_t first, const Tensor &part);
  /// Fills `part` with the stored bytes from element `first` on, without converting them. Throws
  /// unless the file has those elements, stored as `dtype`.
  void read(const std::string &name, DType dtype, std::int64_t first, std::span<std::byte> part);

 private:
  void readHeader();

  std::filesystem::path path_;
  std::ifstream in_;
  std::int64_t dataStart_ = 0;
  std::map<std::string, Entry> entries_;
};

}  // namespace fleet
