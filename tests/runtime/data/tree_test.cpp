#include "fleet/tree.h"

#include "tests/runtime/data/fixture.h"

namespace fleet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class TreeTest : public FolderTest {
 protected:
  /// Items 0 and 3 are near each other, and so are the rest.
  Tree tree_ = build_tree(Tensor({5, 1}, std::vector{9.F, 0.F, 2.F, 8.F, 3.F}));
};

TEST_F(TreeTest, IsBalancedAndKeepsNeighboursTogether) {
  EXPECT_THAT(tree_.layer_sizes, ElementsAre(2, 4, 2));
  const std::vector<std::int64_t> paths = valuesOf<std::int64_t>(tree_.travel);
  const std::vector<std::int64_t> info = valuesOf<std::int64_t>(tree_.info);
  EXPECT_EQ(paths[0], paths[9]);
  EXPECT_NE(paths[0], paths[3]);
  for (std::int64_t item = 0; item < 5; ++item) {
    std::int64_t node = 0;
    for (std::int64_t layer = 0; layer < 3 && paths[3 * item + layer] != 0; ++layer) {
      const std::int64_t parent = std::exchange(node, paths[3 * item + layer]);
      EXPECT_THAT(std::span(info).subspan(5 * node + 1, 2), ElementsAre(layer + 1, parent));
      EXPECT_THAT(std::span(info).subspan(5 * parent + 3, 2), testing::Contains(node));
    }
    EXPECT_EQ(info[5 * node], item);
    EXPECT_EQ(info[5 * node + 3], 0);
  }
}

TEST_F(TreeTest, LoadsWhatWasSavedHoweverItsListIsWritten) {
  save_tree(tree_, folder());
  EXPECT_EQ(readFile(folder() / "layer_list.txt"), "1,2\n3,4,5,6\n7,8\n");
  write("layer_list.txt",
        "\xEF\xBB\xBF"
        "1 2\r\n\r\n3, 4, 5, 6,\r\n7\t8");
  const Tree loaded = load_tree(folder());
  EXPECT_EQ(loaded.layer_sizes, tree_.layer_sizes);
  for (const Tensor Tree::*table : {&Tree::travel, &Tree::layers, &Tree::info})
    EXPECT_EQ(valuesOf<std::int64_t>(loaded.*table), valuesOf<std::int64_t>(tree_.*table));
}

TEST_F(TreeTest, RefusesFilesThatDisagree) {
  save_tree(tree_, folder());
  const auto errorWith = [&](std::string_view list) {
    write("layer_list.txt", list);
    return errorOf([&] { return load_tree(folder()); });
  };
  EXPECT_THAT(errorWith("1,2\n3,x"), HasSubstr("layer_list.txt, line 2"));
  EXPECT_THAT(errorWith("1,2\n3,4,5,6"), HasSubstr("lists 6 nodes in 2 layers"));
  EXPECT_THAT(errorWith("1,2\n3,4,5,6\n7,7"), HasSubstr("has node 7 in layer 3"));
  EXPECT_THAT(errorWith("1,3\n2,4,5,6\n7,8"), HasSubstr("travel_list.npy has node"));
  EXPECT_THAT(errorOf([] { return build_tree(Tensor({1, 1}, std::vector{1.F})); }),
              HasSubstr("2 or more items"));
}

}  // namespace
}  // namespace fleet
