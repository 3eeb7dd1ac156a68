#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

namespace fleet {

/// Writes TensorBoard's events to a new file in a folder, and creates the folder if need be. An
/// event is in the file when the call that adds it returns.
class SummaryWriter {
 public:
  /// Given a `first_step`, TensorBoard drops what earlier files of the folder have for that step
  /// and later ones.
  explicit SummaryWriter(const std::filesystem::path &folder,
                         std::optional<std::int64_t> first_step = {});

  void add_scalar(const std::string &tag, double value, std::int64_t step);

 private:
  void append(const std::string &event);

  std::filesystem::path path_;
  std::ofstream file_;
};

}  // namespace fleet
