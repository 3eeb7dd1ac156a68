// NumPy's format: a magic string; a version of two bytes; the header's length, in two bytes for
// version 1 and four after it; the header, a Python dict; the elements.

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <string>
#include <string_view>

#include "fleet/text_data.h"
#include "runtime/base/fail.h"
#include "runtime/base/memory.h"
#include "runtime/data/files/input_file.h"

namespace fleet {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxNpyHeaderBytes = std::size_t{64} << 10;
constexpr std::size_t kBlock = std::size_t{1} << 20;

struct Element {
  std::string_view descr;
  std::size_t size;
  DType dtype;
};

constexpr std::array kElements{Element{"<i4", 4, DType::Int32}, Element{"<i8", 8, DType::Int64},
                               Element{"<f4", 4, DType::Float32},
                               Element{"<f8", 8, DType::Float32}};

/// Reads `count` bytes or as many as there are, by blocks, so that a false count costs no memory.
std::string readUpTo(InputFile &file, std::size_t count) {
  std::string bytes;
  while (bytes.size() < count) {
    const std::size_t begin = bytes.size();
    const std::size_t wanted = std::min(count - begin, kBlock);
    bytes.resize(begin + wanted);
    bytes.resize(begin + file.read({reinterpret_cast<std::uint8_t *>(&bytes[begin]), wanted}));
    if (bytes.size() < begin + wanted) break;
  }
  return bytes;
}

/// Returns the header's dict, without its spaces and with single quotes.
std::string readHeader(InputFile &file) {
  if (readUpTo(file, kMagic.size()) != kMagic) fail("{} is not a .npy file", file.name());
  const auto read = [&](std::size_t count) {
    std::string bytes = readUpTo(file, count);
    if (bytes.size() < count) fail("{} is truncated inside its header", file.name());
    return bytes;
  };
  const int version = static_cast<unsigned char>(read(2)[0]);
  if (version < 1 || version > 3) {
    fail("{} has .npy version {}, and Fleet reads 1 to 3", file.name(), version);
  }
  const std::string lengthBytes = read(version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, lengthBytes.data(), lengthBytes.size());
  if (length > kMaxNpyHeaderBytes) {
    fail("{} has a header of {} bytes, over the limit of {}", file.name(), length,
         kMaxNpyHeaderBytes);
  }
  std::string header = read(length);
  std::erase(header, ' ');
  std::ranges::replace(header, '"', '\'');
  return header;
}

/// The text between `open` and the next `close`.
std::string_view between(const InputFile &file, std::string_view header, std::string_view open,
                         char close) {
  const std::size_t begin = header.find(open);
  const std::size_t end =
      begin == std::string_view::npos ? begin : header.find(close, begin + open.size());
  if (end == std::string_view::npos) {
    fail("{} is not a plain array: its header lacks {}...{}", file.name(), open, close);
  }
  return header.substr(begin + open.size(), end - begin - open.size());
}

Shape parseShape(const InputFile &file, std::string_view tuple) {
  Shape shape;
  for (std::string_view rest = tuple; !rest.empty();) {
    std::string_view item = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(item.size() + 1, rest.size()));
    if (item.ends_with('L')) item.remove_suffix(1);  // Python 2's long.
    const char *begin = item.data();
    const char *end = begin + item.size();
    const auto [stop, error] = std::from_chars(begin, end, shape.emplace_back());
    if (error != std::errc() || stop != end || shape.back() < 0) {
      fail("{} has the invalid shape ({})", file.name(), tuple);
    }
  }
  return shape;
}

void narrow(const InputFile &file, std::string_view doubles, std::span<float> floats) {
  for (std::size_t i = 0; i < floats.size(); ++i) {
    double value = 0;
    std::memcpy(&value, &doubles[i * sizeof value], sizeof value);
    floats[i] = static_cast<float>(value);
    if (std::isinf(floats[i]) && !std::isinf(value)) {
      fail("{}: element {} is {}, which is out of range for float32", file.name(), i, value);
    }
  }
}

}  // namespace

Tensor load_npy(const std::filesystem::path &path) try {
  InputFile file(path);
  const std::string header = readHeader(file);
  const std::string_view descr = between(file, header, "'descr':'", '\'');
  const auto *element = std::ranges::find(kElements, descr, &Element::descr);
  if (element == kElements.end()) {
    fail("{} has element type '{}'; only little-endian i4, i8, f4 and f8 can be read", file.name(),
         descr);
  }
  if (header.find("'fortran_order':False") == std::string::npos) {
    fail("{} is not in C order; save numpy.ascontiguousarray of the array", file.name());
  }
  const Shape shape = parseShape(file, between(file, header, "'shape':(", ')'));
  std::size_t bytes = element->size;
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      fail("{} is too large: its header gives the shape {}", file.name(), to_string(shape));
    }
  }
  requireMemory("the array", bytes);

  const std::string data = readUpTo(file, bytes + 1);
  if (data.size() < bytes) {
    fail("{} is truncated: shape {} needs {} bytes of data, but it has {}", file.name(),
         to_string(shape), bytes, data.size());
  }
  if (data.size() > bytes) {
    fail("{} has more than the {} bytes of data that shape {} needs", file.name(), bytes,
         to_string(shape));
  }
  Tensor tensor(element->dtype, shape);
  if (element->size == size_of(element->dtype)) {
    std::ranges::copy(std::as_bytes(std::span(data)), tensor.bytes().begin());
  } else {
    narrow(file, data, tensor.values<float>());
  }
  return tensor;
} catch (...) {
  rethrowNamingMemory(path.string());
}

}  // namespace fleet
