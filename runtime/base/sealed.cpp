#include "runtime/base/sealed.h"

#include <absl/strings/numbers.h>
#include <xxhash.h>

#include <algorithm>

#include "runtime/base/fail.h"

namespace fleet::runtime {
namespace {

std::string checksumOf(std::string_view body) {
  return fmt::format("{:016x}", XXH3_64bits(body.data(), body.size()));
}

std::string_view takeLine(std::string_view &text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

}  // namespace

std::string Seal::close(std::string_view body) const {
  return fmt::format("fleet {} {}\n{}\n{}", kind, version, checksumOf(body), body);
}

std::string_view Seal::open(std::string_view contents, std::string_view name) const {
  const std::string magic = fmt::format("fleet {} ", kind);
  const std::string_view title = takeLine(contents);
  int found = 0;
  if (!title.starts_with(magic) ||
      !absl::SimpleAtoi(std::string(title.substr(magic.size())), &found))
    fail("{} is not a {}{}", name, kind, hint);
  if (found != version)
    fail("{} is a {} of version {}, but this Fleet reads version {}", name, kind, found, version);
  const std::string_view checksum = takeLine(contents);
  if (checksum != checksumOf(contents))
    fail("{} is damaged or cut short: its checksum does not match", name);
  return contents;
}

}  // namespace fleet::runtime
