#include "tools/support/command.h"

#include <malloc.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "runtime/base/fail.h"
#include "runtime/base/memory.h"

namespace fleet::training {
namespace {

constexpr int kUsageError = 2;

std::string spellings(const std::string &name) {
  std::string dashed = name;
  std::ranges::replace(dashed, '_', '-');
  return dashed == name ? "--" + name : "--" + name + ",--" + dashed;
}

/// Messages of a step's size come and go at every step. Returning their memory to the system each
/// time costs more than sending them.
void keepFreedMemory() {
  constexpr int kLargestKept = 32 << 20;
  mallopt(M_MMAP_THRESHOLD, kLargestKept);
  mallopt(M_TRIM_THRESHOLD, 2 * kLargestKept);
}

}  // namespace

struct Command::Parser : CLI::App {
  using App::App;
};

Command::Command(const std::string &name, const std::string &description)
    : parser_(std::make_unique<Parser>(description, name)) {
  parser_->option_defaults()->take_last();
}

Command::~Command() = default;

void Command::positional(const std::string &name, std::string &value, const std::string &help) {
  parser_->add_option(name + ",--" + name, value, help)->required();
}

void Command::flag(const std::string &name, bool &value, const std::string &help) {
  parser_->add_flag(spellings(name), value, help)->group(section_);
}

void Command::text(const std::string &name, std::string &value, const std::string &help) {
  parser_->add_option(spellings(name), value, help)
      ->group(section_)
      ->check([](const std::string &given) { return given.empty() ? "cannot be empty" : ""; });
}

void Command::choice(const std::string &name, std::string &value, const std::string &help,
                     const std::vector<std::string> &choices) {
  parser_->add_option(spellings(name), value, help)
      ->group(section_)
      ->transform(CLI::IsMember(choices, CLI::ignore_case));
}

void Command::integer(const std::string &name, std::optional<std::int64_t> &value,
                      std::int64_t least, std::int64_t most, const std::string &help) {
  parser_->add_option(spellings(name), value, help)
      ->group(section_)
      ->check(CLI::Range(least, most).description(""));
}

void Command::number(const std::string &name, std::optional<double> &value,
                     const std::string &help) {
  parser_->add_option(spellings(name), value, help)->group(section_);
}

void Command::numbers(const std::string &name, std::vector<double> &values,
                      const std::string &help) {
  parser_->add_option(spellings(name), values, help)->group(section_)->delimiter(',')->take_all();
}

void Command::refuse(const std::vector<std::string> &names, std::string_view when) const {
  for (const std::string &name : names) {
    if (parser_->count("--" + name) > 0) fail("--{} has no effect {}", name, when);
  }
}

void Command::warn(const std::vector<std::string> &names, std::string_view when) const {
  for (const std::string &name : names) {
    if (parser_->count("--" + name) == 0) continue;
    fmt::print(stderr, "{}: warning: --{} has no effect {}\n", parser_->get_name(), name, when);
  }
}

int Command::run(int argc, char **argv, const std::function<int()> &body) {
  const char *name = parser_->get_name().c_str();
  try {
    parser_->parse(argc, argv);
    std::signal(SIGPIPE, SIG_IGN);
    keepFreedMemory();
    try {
      return body();
    } catch (const std::bad_alloc &) {
      rethrowNamingMemory("the run");
    }
  } catch (const CLI::Success &help) {
    return parser_->exit(help);
  } catch (const CLI::ParseError &error) {
    std::fprintf(stderr, "%s: error: %s; see --help\n", name, error.what());
    return kUsageError;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "%s: error: %s\n", name, error.what());
    return EXIT_FAILURE;
  }
}

}  // namespace fleet::training
