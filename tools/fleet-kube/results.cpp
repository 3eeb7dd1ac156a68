#include "tools/fleet-kube/results.h"

#include <algorithm>
#include <filesystem>
#include <regex>

#include "runtime/base/fail.h"

namespace fleet::kube {
namespace {

constexpr const char *kRemedy = "or give --ephemeral if the results need not outlive the pods";

// The lengths are bounded because std::regex recurses at each character.
const std::regex kFleetCommand(R"(\bfleet-(train|exec)(\s|$))");
const std::regex kResultFlag(
    R"re((--(?:(checkpoint|save)[-_]dir|metrics|tensorboard|predictions|profile[-_]path)))re"
    R"re((?:=|[\s\\]{1,99})(?:"([^"]{1,999})"|'([^']{1,999})'|(?=[^\s"';&|])))re"
    R"re(([^\s"';&|]{0,999}))re");
const std::regex kLeadingVariable(R"(^\$\{?(\w+)\}?)");
const std::regex kRemoteUri("^(?!file:)[a-z][a-z0-9+.-]*:/");

bool isOnVolume(const std::string &path, const Options &options) {
  const std::string folder = std::filesystem::path(path + "/").lexically_normal();
  return std::ranges::any_of(
      options.claims, [&](const auto &claim) { return folder.starts_with(claim.first + "/"); });
}

void checkResult(const std::string &flag, std::string path, const Options &options) {
  if (std::smatch variable; std::regex_search(path, variable, kLeadingVariable)) {
    const auto value = options.variables.find(variable[1]);
    if (value != options.variables.end()) path = value->second + variable.suffix().str();
  }
  if (path.starts_with('$')) {
    fail(
        "{} {} may be lost with its pod; give an absolute path inside a --volume, or set its "
        "variable to one with --env, {}",
        flag, path, kRemedy);
  }
  if (std::regex_search(path, kRemoteUri)) {
    if (options.namesImage) return;
    fail("{} {} needs Hadoop, which the default image lacks; give --image, or use a --volume", flag,
         path);
  }
  if (path == "/dev/stdout" || path == "/dev/null" || isOnVolume(path, options)) return;
  fail("{} {} would be lost with its pod; give an absolute path inside a --volume, {}", flag, path,
       kRemedy);
}

}  // namespace

void requireLastingResults(const Options &options) {
  if (options.isEphemeral) return;
  const std::string &entry = options.entry;
  const bool hasFleetsFlags = std::regex_search(entry, kFleetCommand);
  for (std::sregex_iterator match(entry.begin(), entry.end(), kResultFlag), end; match != end;
       ++match) {
    // In another program, a flag such as --metrics need not name a file.
    if (!hasFleetsFlags && !(*match)[2].matched) continue;
    checkResult(match->str(1), match->format("$3$4$5"), options);
  }
  if (!hasFleetsFlags && options.claims.empty())
    fail("whatever the entry writes would be lost with its pod; give a --volume, {}", kRemedy);
}

}  // namespace fleet::kube
