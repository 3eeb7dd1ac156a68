#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/base/descriptor.h"
#include "tests/runtime/data/fixture.h"

namespace fleet {
namespace {

using Files = FolderTest;

TEST_F(Files, ASaveThroughALinkLeavesItsTarget) {
  const auto blob = write("blob", "old");
  const auto link = folder() / "model";
  std::filesystem::create_symlink("blob", link);
  const auto failing = [](const ByteSink &sink) {
    sink(std::as_bytes(std::span("half")));
    throw Error("the disk is full");
  };
  EXPECT_EQ(errorOf([&] { streamFile(link, failing); }), "the disk is full");
  EXPECT_EQ(readFile(link), "old");
  writeFile(link, "new");
  EXPECT_EQ(readFile(link), "new");
  EXPECT_EQ(readFile(blob), "old");

  std::filesystem::create_symlink(".", folder() / "folder");
  EXPECT_THAT(errorOf([&] { writeFile(folder() / "folder", ""); }),
              testing::HasSubstr("directory"));
}

TEST_F(Files, ADescriptorOrAPipeIsWrittenDirectly) {
  const auto log = write("log", "earlier ");
  const runtime::Descriptor redirected(open(log.c_str(), O_WRONLY | O_APPEND));
  std::filesystem::create_symlink(fmt::format("/dev/fd/{}", redirected.get()), folder() / "stdout");
  writeFile(folder() / "stdout", "later");
  EXPECT_EQ(readFile(log), "earlier later");

  ASSERT_EQ(mkfifo((folder() / "pipe").c_str(), 0600), 0);
  const runtime::Descriptor pipe(open((folder() / "pipe").c_str(), O_RDONLY | O_NONBLOCK));
  std::filesystem::create_symlink("pipe", folder() / "link");
  writeFile(folder() / "link", "abc");
  std::string received(3, ' ');
  EXPECT_EQ(read(pipe.get(), received.data(), received.size()), 3);
  EXPECT_EQ(received, "abc");
}

}  // namespace
}  // namespace fleet
