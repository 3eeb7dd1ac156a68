#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace fleet::download {

inline constexpr const char *kArchiveList = "filelist.txt";
inline constexpr const char *kPlainList = "meta.txt";

struct ListedFile {
  std::string name;
  std::string md5;  ///< The MD5 in lower case. It is empty for a plain file.
};

/// Reads filelist.txt. `origin` names the list in errors.
[[nodiscard]] std::vector<ListedFile> readArchiveList(const std::filesystem::path &file,
                                                      const std::string &origin);

/// Reads meta.txt, leaving out repeats and the two lists themselves.
[[nodiscard]] std::vector<ListedFile> readPlainList(const std::filesystem::path &file,
                                                    const std::string &origin,
                                                    const std::vector<ListedFile> &archives);

}  // namespace fleet::download
