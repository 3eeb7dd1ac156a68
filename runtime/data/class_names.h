#pragma once

// The names of a saved model's classes, in the order of their numbers. Each function takes the
// model's folder, which may be empty, and finds no names if the file is absent.

#include <filesystem>
#include <string>
#include <vector>

namespace fleet::runtime {

/// Reads the names in classes.json.
[[nodiscard]] std::vector<std::string> readClasses(const std::filesystem::path &folder);
void writeClasses(const std::filesystem::path &folder, const std::vector<std::string> &classes);

/// Reads the names in `id2label` of config.json, unless they are only transformers' placeholders
/// LABEL_0 and so on.
[[nodiscard]] std::vector<std::string> classesInConfig(const std::filesystem::path &folder);
/// Adds `id2label` and `label2id` to the text of a config.json, if its model has room for
/// `classes`. With `hasBackground`, label 0 is the background and the classes follow it.
[[nodiscard]] std::string withClasses(const std::string &config, std::vector<std::string> classes,
                                      bool hasBackground);

}  // namespace fleet::runtime
