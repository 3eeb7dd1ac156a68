#include "tests/runtime/data/text_fixture.h"

namespace fleet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

template <typename T>
std::string npy(std::string_view descr, std::string_view shape, const std::vector<T> &values,
                std::string_view fortran = "False", char version = 1) {
  const std::string header = fmt::format(
      "{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}  \n", descr, fortran, shape);
  std::string bytes = std::string("\x93NUMPY") + version + '\0' + static_cast<char>(header.size());
  bytes.append(version == 1 ? 1 : 3, '\0').append(header);
  for (const T &value : values) bytes.append(reinterpret_cast<const char *>(&value), sizeof value);
  return bytes;
}

class Npy : public FolderTest {
 protected:
  Tensor load(const std::string &bytes) { return load_npy(write("a.npy", bytes)); }
  std::string errorFor(const std::string &bytes) {
    return errorOf([&] { return load(bytes); });
  }
};

TEST_F(Npy, ReadsEachTypeAndRank) {
  const Tensor matrix = load(npy<std::int32_t>("<i4", "1, 2", {1, -2}));
  EXPECT_EQ(matrix.shape(), (Shape{1, 2}));
  EXPECT_THAT(valuesOf<std::int32_t>(matrix), ElementsAre(1, -2));
  EXPECT_EQ(load(npy<std::int64_t>("<i8", "", {1L << 40})).item<std::int64_t>(), 1L << 40);
  EXPECT_EQ(load(npy<float>("<f4", "1L,", {0.5}, "False", 2)).item(), 0.5);
  EXPECT_EQ(load(npy<float>("<f4", "0, 3", {})).shape(), (Shape{0, 3}));
  EXPECT_EQ(load_npy(write("a.npy.gz", npy<double>("<f8", "1,", {0.1}))).item(), 0.1F);
}

TEST_F(Npy, NamesWhatIsWrong) {
  const std::string good = npy<float>("<f4", "2,", {1, 2});
  EXPECT_THAT(errorFor(""), HasSubstr("a.npy is not a .npy file"));
  for (std::size_t size = 6; size < good.size(); ++size) {
    EXPECT_THAT(errorFor(good.substr(0, size)), HasSubstr("a.npy is truncated"));
  }
  EXPECT_THAT(errorFor(good + "x"), HasSubstr("more than the 8 bytes"));
  EXPECT_THAT(errorFor(npy<float>(">f4", "", {1})), HasSubstr("element type '>f4'"));
  EXPECT_THAT(errorFor(npy<float>("<f4", "", {1}, "True")), HasSubstr("not in C order"));
  EXPECT_THAT(errorFor(npy<float>("<f4", "", {1}, "False", 4)), HasSubstr("version 4"));
  EXPECT_THAT(errorFor(npy<float>("<f4", "-1,", {})), HasSubstr("invalid shape (-1,)"));
  EXPECT_THAT(errorFor(npy<float>("<f4", "4294967296, 4294967296", {})), HasSubstr("too large"));
  EXPECT_THAT(errorFor(npy<double>("<f8", "", {1e300})), HasSubstr("out of range for float32"));
}

}  // namespace
}  // namespace fleet
