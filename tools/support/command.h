#pragma once

#include <functional>
#include <memory>

#include "runtime/train/options.h"

namespace fleet::training {

/// Declares flags, each spelt with underscores or dashes, and runs a command with them. This keeps
/// the parser's large header in one file.
class Command final : public OptionVisitor {
 public:
  Command(const std::string &name, const std::string &description);
  ~Command() override;
  Command(const Command &) = delete;
  Command &operator=(const Command &) = delete;

  void section(const std::string &title) override { section_ = title; }
  void flag(const std::string &name, bool &value, const std::string &help) override;
  void text(const std::string &name, std::string &value, const std::string &help) override;
  /// The user may give one of the choices in upper or lower case.
  void choice(const std::string &name, std::string &value, const std::string &help,
              const std::vector<std::string> &choices) override;
  void integer(const std::string &name, std::optional<std::int64_t> &value, std::int64_t least,
               std::int64_t most, const std::string &help) override;
  void number(const std::string &name, std::optional<double> &value,
              const std::string &help) override;

  void positional(const std::string &name, std::string &value, const std::string &help);
  /// Declares a list of numbers between commas.
  void numbers(const std::string &name, std::vector<double> &values, const std::string &help);

  /// Throws if one of the flags `names` was given. Call it from the `body` of run(). `when` ends
  /// the message.
  void refuse(const std::vector<std::string> &names, std::string_view when) const;
  /// Warns of each of the flags `names` that was given, with refuse()'s message, and goes on.
  void warn(const std::vector<std::string> &names, std::string_view when) const;

  /// Parses the arguments and calls `body`. Prints any error, and returns the exit status.
  int run(int argc, char **argv, const std::function<int()> &body);

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
  std::string section_;
};

}  // namespace fleet::training
