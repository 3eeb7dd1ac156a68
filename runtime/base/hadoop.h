#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace fleet {

/// Hadoop's `fs` shell.
class Hadoop {
 public:
  /// An empty `home` means $HADOOP_HOME, or else the PATH. An empty `javaHome` is inherited.
  explicit Hadoop(std::string home = "", const std::string &javaHome = "");

  /// Sets a property, unless `value` is empty.
  void define(std::string_view key, const std::string &value);
  /// Sets a variable in the environment of the hadoop command.
  void setVariable(const std::string &name, const std::string &value);

  /// Runs `hadoop fs` in `folder`, with all its output in `log`. Returns how the command failed, or
  /// an empty string. `watch` is called repeatedly and once at the end; if it throws, the command
  /// is killed.
  [[nodiscard]] std::string run(const std::vector<std::string> &arguments,
                                const std::filesystem::path &folder,
                                const std::filesystem::path &log,
                                const std::function<void()> &watch) const;

  /// Escapes a source path, which Hadoop would read as a pattern, or as an option if it begins with
  /// `-`.
  [[nodiscard]] static std::string literal(std::string_view path);
  /// The end of a log, with ": " in front for use in a message. An empty log gives an empty string.
  [[nodiscard]] static std::string endOf(const std::filesystem::path &log);
  /// Whether the log of a `command` such as "-ls" has Hadoop's own line that `path` does not exist.
  /// Other lines have the same words, for example when log4j lacks its folder.
  [[nodiscard]] static bool foundNothing(const std::filesystem::path &log, std::string_view command,
                                         std::string_view path);

 private:
  std::vector<std::string> command_;
  std::vector<std::string> environment_;
};

}  // namespace fleet
