// The safetensors format: a little-endian 64-bit length; a JSON header of that length, which gives
// each tensor's dtype, shape and data_offsets; the tensors' bytes, with no gaps.

#include "fleet/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <functional>
#include <nlohmann/json.hpp>
#include <numeric>
#include <system_error>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/base/memory.h"
#include "runtime/base/progress.h"
#include "runtime/data/files/safetensors_stream.h"

namespace fleet {

/// An element type of the format, and how it is read into a Tensor.
struct SafetensorsReader::Encoding {
  std::string_view name;
  std::size_t size;
  DType dtype;
  void (*read)(std::istream &in, const Tensor &tensor);
};

namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Encoding = SafetensorsReader::Encoding;
using Entry = SafetensorsReader::Entry;

static_assert(std::endian::native == std::endian::little);

constexpr const char *kMetadata = "__metadata__";
constexpr const char *kVersionKey = "fleet_format_version";
constexpr const char *kVersion = "1";

/// This limit has room for over 100,000 tensors, and bounds what parsing a hostile header can cost.
constexpr std::uint64_t kMaxHeaderBytes = std::uint64_t{16} << 20;

void readBytes(std::istream &in, std::span<std::byte> bytes) {
  in.read(reinterpret_cast<char *>(bytes.data()), std::ssize(bytes));
}

constexpr Encoding native(std::string_view name, std::size_t size, DType dtype) {
  return {name, size, dtype,
          [](std::istream &in, const Tensor &tensor) { readBytes(in, tensor.bytes()); }};
}

template <typename Stored, typename T>
constexpr Encoding converted(std::string_view name) {
  return {name, sizeof(Stored), dtype_of<T>(), [](std::istream &in, const Tensor &tensor) {
            constexpr std::size_t kBlock = std::size_t{1} << 16;
            std::vector<Stored> stored;
            for (std::span rest = tensor.values<T>(); !rest.empty();
                 rest = rest.subspan(stored.size())) {
              stored.resize(std::min(rest.size(), kBlock));
              readBytes(in, std::as_writable_bytes(std::span(stored)));
              std::ranges::transform(stored, rest.begin(),
                                     [](Stored value) { return static_cast<T>(value); });
            }
          }};
}

/// A tensor is saved in the first encoding of its type.
constexpr std::array kEncodings{
    native("F32", 4, DType::Float32),
    native("I32", 4, DType::Int32),
    native("I64", 8, DType::Int64),
    converted<std::uint8_t, bool>("BOOL"),
    native("F16", 2, DType::Float16),
    native("BF16", 2, DType::BFloat16),
    native("U8", 1, DType::UInt8),
    converted<double, float>("F64"),
    converted<std::int8_t, std::int32_t>("I8"),
    converted<std::int16_t, std::int32_t>("I16"),
    converted<std::uint16_t, std::int32_t>("U16"),
    converted<std::uint32_t, std::int64_t>("U32"),
};

std::vector<std::int64_t> parseSizes(const std::string &name, const Json &fields, const char *key) {
  const auto isSize = [](const Json &value) {
    return value.is_number_unsigned() && std::in_range<std::int64_t>(value.get<std::uint64_t>());
  };
  const auto list = fields.find(key);
  if (list == fields.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), isSize)) {
    fail("tensor '{}' needs a list of non-negative integers as its {}", name, key);
  }
  return list->get<std::vector<std::int64_t>>();
}

Entry parseEntry(const std::string &name, const Json &fields) {
  const auto dtype = fields.find("dtype");
  if (dtype == fields.end() || !dtype->is_string()) fail("tensor '{}' has no dtype", name);
  const auto &type = dtype->get_ref<const std::string &>();
  const auto *encoding = std::ranges::find(kEncodings, type, &Encoding::name);
  if (encoding == kEncodings.end()) fail("tensor '{}' has the unsupported dtype {}", name, type);

  Shape shape = parseSizes(name, fields, "shape");
  auto bytes = static_cast<std::int64_t>(encoding->size);
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      fail("tensor '{}' cannot have shape {}", name, to_string(shape));
    }
  }
  const auto offsets = parseSizes(name, fields, "data_offsets");
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
    fail("tensor '{}' is {} {} and needs {} bytes, but its data_offsets are {}", name, type,
         to_string(shape), bytes, to_string(offsets));
  }
  return {name, encoding, widened(encoding->dtype), std::move(shape), offsets[0], offsets[1]};
}

/// Throws if the file has another version of Fleet's format. Files from other tools have no
/// version.
void checkVersion(const Json &metadata) {
  const auto version = metadata.find(kVersionKey);
  if (version == metadata.end()) return;
  if (!version->is_string()) fail("its {} is not a string", kVersionKey);
  if (*version != kVersion) {
    fail("it has format version {}, and this Fleet reads version {}", version->get<std::string>(),
         kVersion);
  }
}

/// Returns the entries in the order of their data, and checks that they cover the data exactly.
std::vector<Entry> parseHeader(const std::string &text, std::uint64_t dataBytes) {
  const Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) fail("its header is not a JSON object");
  std::vector<Entry> entries;
  for (const auto &[name, fields] : header.get_ref<const Json::object_t &>()) {
    if (name == kMetadata) {
      checkVersion(fields);
    } else {
      entries.push_back(parseEntry(name, fields));
    }
  }
  std::ranges::sort(entries, {},
                    [](const Entry &entry) { return std::pair(entry.begin, entry.end); });

  std::int64_t end = 0;
  for (const Entry &entry : entries) {
    if (entry.begin != end) {
      fail(
          "tensor '{}' starts at byte {} of the data, not {}: tensors cannot overlap or leave gaps",
          entry.name, entry.begin, end);
    }
    end = entry.end;
  }
  if (std::cmp_not_equal(end, dataBytes)) {
    fail("it is {}: its tensors need {} bytes of data, but it has {}",
         std::cmp_greater(end, dataBytes) ? "truncated" : "corrupt", end, dataBytes);
  }
  return entries;
}

}  // namespace

StreamedTensor streamed(const std::string &name, const Tensor &tensor) {
  return {name, tensor.dtype(), tensor.shape(),
          [tensor](const ByteSink &sink) { sink(tensor.bytes()); }};
}

void save_safetensors(const fs::path &path, const std::map<std::string, Tensor> &tensors) {
  std::vector<StreamedTensor> all;
  all.reserve(tensors.size());
  for (const auto &[name, tensor] : tensors) all.push_back(streamed(name, tensor));
  writeSafetensors(path, std::move(all));
}

void writeSafetensors(const fs::path &path, std::vector<StreamedTensor> tensors) {
  const runtime::SaveInProgress saving;
  streamFile(
      path, [&](const ByteSink &sink) { streamSafetensors(path, std::move(tensors), sink); },
      /*durable=*/true);
}

void streamSafetensors(const std::string &file, std::vector<StreamedTensor> tensors,
                       const ByteSink &sink) {
  if (std::ranges::count(tensors, kMetadata, &StreamedTensor::name) > 0) {
    fail("cannot write {}: the name '{}' is reserved by the format", file, kMetadata);
  }
  // With wider elements first and the header padded, each tensor is aligned for readers that map
  // it.
  std::ranges::sort(tensors, {}, &StreamedTensor::name);
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const StreamedTensor &tensor) { return size_of(tensor.dtype); });

  Json header;
  header[kMetadata][kVersionKey] = kVersion;
  header[kMetadata]["format"] = "pt";  // transformers 4 refuses metadata without it.
  std::size_t offset = 0;
  for (const auto &[name, dtype, shape, write] : tensors) {
    const std::size_t end =
        offset + std::accumulate(shape.begin(), shape.end(), size_of(dtype), std::multiplies());
    header[name] = {{"dtype", std::ranges::find(kEncodings, dtype, &Encoding::dtype)->name},
                    {"shape", shape},
                    {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error &) {
    fail("cannot write {}: a tensor's name is not valid UTF-8", file);
  }
  const std::uint64_t headerBytes = (text.size() + 7) / 8 * 8;
  if (headerBytes > kMaxHeaderBytes) {
    fail("cannot write {}: its header would be over {} MiB", file, kMaxHeaderBytes >> 20);
  }
  text.resize(headerBytes, ' ');

  sink(std::as_bytes(std::span(&headerBytes, 1)));
  sink(std::as_bytes(std::span(text)));
  for (const StreamedTensor &tensor : tensors) tensor.write(sink);
}

SafetensorsReader::SafetensorsReader(fs::path path) : path_(std::move(path)) {
  try {
    readHeader();
  } catch (const Error &error) {
    fail("cannot load {}: {}", path_.string(), error.what());
  }
}

void SafetensorsReader::readHeader() {
  std::error_code error;
  const std::uint64_t fileBytes = fs::file_size(path_, error);
  if (error) fail("{}", error.message());
  in_.open(path_, std::ios::binary);
  if (!in_) fail("{}", std::generic_category().message(errno));

  std::uint64_t headerBytes = 0;
  readBytes(in_, std::as_writable_bytes(std::span(&headerBytes, 1)));
  if (!in_) fail("it has only {} bytes, too few for a safetensors file", fileBytes);
  if (headerBytes > kMaxHeaderBytes) {
    fail("it is not a safetensors file, or its header is over {} MiB", kMaxHeaderBytes >> 20);
  }
  std::string header(headerBytes, '\0');
  readBytes(in_, std::as_writable_bytes(std::span(header)));
  if (!in_) fail("it is truncated inside its header");

  dataStart_ = in_.tellg();
  for (const Entry &entry : parseHeader(header, fileBytes - dataStart_))
    entries_.emplace(entry.name, entry);
}

void SafetensorsReader::read(const Entry &entry, std::int64_t first, const Tensor &part) {
  in_.seekg(dataStart_ + entry.begin + first * static_cast<std::int64_t>(entry.encoding->size));
  if (part.dtype() == entry.encoding->dtype) {
    entry.encoding->read(in_, part);
  } else {
    const Tensor stored(entry.encoding->dtype, part.shape());
    entry.encoding->read(in_, stored);
    std::ranges::copy(stored.to(entry.dtype).to(part.dtype()).bytes(), part.bytes().begin());
  }
  runtime::noteProgress();
  if (!in_) fail("cannot load {}: reading tensor '{}' failed", path_.string(), entry.name);
}

void SafetensorsReader::read(const std::string &name, DType dtype, std::int64_t first,
                             std::span<std::byte> part) {
  const auto found = entries_.find(name);
  const auto size = static_cast<std::int64_t>(size_of(dtype));
  if (found == entries_.end() ||
      found->second.encoding != std::ranges::find(kEncodings, dtype, &Encoding::dtype) ||
      first < 0 ||
      first > (found->second.end - found->second.begin) / size - std::ssize(part) / size) {
    fail("cannot load {}: it has no {} tensor '{}' of the size needed", path_.string(),
         to_string(dtype), name);
  }
  in_.seekg(dataStart_ + found->second.begin + first * size);
  readBytes(in_, part);
  if (!in_) fail("cannot load {}: reading tensor '{}' failed", path_.string(), name);
}

std::map<std::string, Tensor> load_safetensors(const fs::path &path) {
  SafetensorsReader reader(path);
  std::map<std::string, Tensor> tensors;
  for (const auto &[name, entry] : reader.entries()) {
    try {
      reader.read(entry, 0, tensors.try_emplace(name, entry.dtype, entry.shape).first->second);
    } catch (...) {
      rethrowNamingMemory(fmt::format("{}, tensor '{}'", path.string(), name));
    }
  }
  return tensors;
}

}  // namespace fleet
