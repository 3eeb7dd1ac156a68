#include "runtime/base/memory.h"

#include <fmt/format.h>

#include "fleet/scope.h"
#include "tests/runtime/data/fixture.h"

namespace fleet {
namespace {

using Memory = FolderTest;

TEST_F(Memory, TheTightestCgroupLimitsIt) {
  constexpr std::uint64_t kMiB = 1 << 20;
  const auto put = [&](const std::string &name, const std::string &text) {
    std::filesystem::create_directories((folder() / name).parent_path());
    write(name, text);
  };
  const auto limits = [&] {
    const MemoryLimits found = memoryLimits(folder());
    return std::pair<int, int>(found.total / kMiB, found.available / kMiB);
  };
  put("proc/meminfo", "MemTotal: 6553600 kB\nHugePages_Total: 0\nAnonPages: 1024000 kB\n");
  EXPECT_EQ(limits(), std::pair(6400, 6400 - 1000 - 100));

  put("proc/self/cgroup", "4:memory:/job\n");
  put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", std::to_string(1000 * kMiB));
  put("sys/fs/cgroup/memory/job/memory.stat", fmt::format("cache 7\ntotal_rss {}\n", 300 * kMiB));
  EXPECT_EQ(limits(), std::pair(1000, 1000 - 300 - 16));

  put("proc/self/cgroup", "0::/pod/trainer\n");
  put("sys/fs/cgroup/pod/trainer/memory.max", "max\n");
  put("sys/fs/cgroup/pod/memory.max", std::to_string(500 * kMiB));
  put("sys/fs/cgroup/pod/memory.stat", fmt::format("anon {0}\nfile {0}\nshmem {0}\n", 100 * kMiB));
  EXPECT_EQ(limits(), std::pair(500, 500 - 200 - 16));
}

TEST_F(Memory, AVariableThatDoesNotFitIsNamed) {
  Scope scope;
  EXPECT_THAT(errorOf([&] { scope.var("emb", DType::Float32, {1L << 40, 16}); }),
              testing::StartsWith("variable 'emb': out of memory: a tensor of float32 "
                                  "[1099511627776, 16] needs 67108864 MiB, but "));
  EXPECT_TRUE(scope.var_names().empty());
}

}  // namespace
}  // namespace fleet
