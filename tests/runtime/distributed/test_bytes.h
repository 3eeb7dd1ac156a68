#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace fleet::runtime {

/// Bytes that differ with the seed and the position.
inline std::string pattern(int seed, std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>((i + seed) % 251);
  return bytes;
}

inline std::span<const std::byte> bytesOf(const std::string &text) {
  return std::as_bytes(std::span(text));
}

inline std::span<std::byte> writableBytesOf(std::string &text) {
  return std::as_writable_bytes(std::span(text));
}

}  // namespace fleet::runtime
