#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zlib.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "fleet/dataset.h"
#include "fleet/error.h"
#include "runtime/base/files.h"

namespace fleet {

/// Gives each test an empty folder.
class FolderTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "fleet-data-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder_ = name;
  }

  void TearDown() override { std::filesystem::remove_all(folder_); }

  [[nodiscard]] const std::filesystem::path &folder() const { return folder_; }

  /// Writes a file in the folder, gzipped if its name says so.
  std::filesystem::path write(const std::string &name, std::string_view contents) {
    std::filesystem::path path = folder_ / name;
    gzFile file = gzopen(path.c_str(), name.ends_with(".gz") ? "wb" : "wbT");
    EXPECT_EQ(gzfwrite(contents.data(), 1, contents.size(), file), contents.size());
    EXPECT_EQ(gzclose(file), Z_OK);
    return path;
  }

 private:
  std::filesystem::path folder_;
};

/// The message of the Error that `action` throws.
std::string errorOf(const auto &action) {
  try {
    static_cast<void>(action());
  } catch (const Error &error) {
    return error.what();
  }
  return "no error";
}

template <typename T>
std::vector<T> valuesOf(const Tensor &tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

inline std::vector<Tensor> readSamples(const Dataset &dataset,
                                       const std::vector<std::int64_t> &samples) {
  std::vector<Tensor> batch;
  for (Slot &slot : dataset.slots()) {
    slot.shape.insert(slot.shape.begin(), std::ssize(samples));
    batch.emplace_back(slot.dtype, slot.shape);
  }
  dataset.read(samples, batch);
  return batch;
}

}  // namespace fleet
