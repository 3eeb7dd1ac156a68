// tokenize-probe FOLDER FILE: prints the ids of each line of FILE, by the tokenizer in FOLDER.

#include <fmt/ranges.h>

#include <cstdio>
#include <exception>

#include "fleet/tokenizer.h"
#include "runtime/data/files/line_reader.h"

int main(int argc, char **argv) {
  if (argc != 3) {
    std::fputs("usage: tokenize-probe FOLDER FILE\n", stderr);
    return 2;
  }
  try {
    const auto tokenizer = fleet::load_tokenizer(argv[1]);
    fleet::runtime::forEachLine(argv[2], [&](std::string_view line) {
      fmt::print("{}\n", fmt::join(tokenizer->encode(line), " "));
    });
  } catch (const std::exception &error) {
    std::fprintf(stderr, "tokenize-probe: %s\n", error.what());
    return 1;
  }
}
