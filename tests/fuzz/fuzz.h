#pragma once

// What the fuzzers share. Each NAME_fuzzer.cpp defines `run` and `seeds`; see tools/fuzz.sh.

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fleet::fuzz {

/// Gives one input to the code under test. An Error is a pass, and any other exception a finding.
void run(std::string_view bytes);
/// Valid inputs to start from.
[[nodiscard]] std::vector<std::string> seeds();

/// This process's folder, in TMPDIR. It keeps its files from one input to the next.
[[nodiscard]] const std::filesystem::path &folder();
/// Makes `bytes` the contents of a file in that folder or below it, and returns its path.
std::filesystem::path asFile(std::string_view bytes, const std::filesystem::path &name = "input");

/// For inputs of several parts: `join` puts a mark between them, and `takePart` removes the first.
[[nodiscard]] std::string join(const std::vector<std::string> &parts);
std::string_view takePart(std::string_view &bytes);

/// Reports a finding unless `holds`.
void require(bool holds, std::string_view claim);

/// One of several readers in a fuzzer.
struct Case {
  void (*run)(std::string_view bytes);
  std::vector<std::string> seeds;
};

/// Runs the case that the first byte selects on the other bytes.
void runCase(std::span<const Case> cases, std::string_view bytes);
[[nodiscard]] std::vector<std::string> seedsOf(std::span<const Case> cases);

}  // namespace fleet::fuzz
