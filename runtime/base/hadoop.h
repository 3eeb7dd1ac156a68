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
  /// Sets a variable of its environment.
  void setVariable(const std::string &name, const std::string &value);

  /// Runs it in `folder`, with all its output in `log`. Returns how it failed, or nothing. It
  /// calls `watch` all the while and at the end, and is killed if that throws.
  [[nodiscard]] std::string run(const std::vector<std::string> &arguments,
                                const std::filesystem::path &folder,
                                const std::filesystem::path &log,
                                const std::function<void()> &watch) const;

  /// Hadoop reads a source path as a pattern, and one that begins with `-` as an option.
  [[nodiscard]] static std::string literal(std::string_view path);
  /// The end of a log after a colon, or nothing.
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
