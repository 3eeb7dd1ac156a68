// Calls the Downloader and prints the folder that it returns:
//   download-probe bos|hdfs YAML LOCAL_PATH SHARD_NUM SHARD_ID PROCESS_NUM PROGRESS

#include <iostream>
#include <string>
#include <vector>

#include "fleet/downloader.h"
#include "fleet/error.h"

int main(int argc, char **argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const fleet::utils::DownloadOptions options{.local_path = words.at(2),
                                              .shard_num = std::stoi(words.at(3)),
                                              .shard_id = std::stoi(words.at(4)),
                                              .process_num = std::stoi(words.at(5)),
                                              .progress = words.at(6) == "True"};
  const fleet::utils::Downloader downloader;
  const auto folder = words[0] == "hdfs" ? downloader.download_from_hdfs(words[1], options)
                                         : downloader.download_from_bos(words[1], options);
  std::cout << folder.string() << '\n';
} catch (const fleet::Error &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
} catch (const std::exception &error) {
  std::cerr << "not a fleet::Error: " << error.what() << '\n';
  return 3;
}
