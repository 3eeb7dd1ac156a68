// Inspecting and editing a program.

#include "tests/support/fixture.h"

namespace fleet {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

Variable buildLoss(Fixture &fixture) {
  const Variable x = fixture.input("x", Tensor({1, 2}, std::vector{3.F, 4.F}));
  const ParamAttr weights = fixture.given("w", Tensor({2, 1}, std::vector{1.F, 1.F}));
  return layers::mean(layers::fc(x, 1, {.param_attr = weights, .bias_attr = std::nullopt}));
}

TEST(Block, ListsOpsWithTheirRoles) {
  Fixture fixture;
  optimizer::SGD(0.5).minimize(buildLoss(fixture));
  const std::vector<OpDesc> ops = fixture.main.global_block().ops();
  EXPECT_THAT(ops,
              Contains(AllOf(Field(&OpDesc::type, "matmul"), Field(&OpDesc::role, OpRole::Forward),
                             Field(&OpDesc::inputs, ElementsAre("x", "w")))));
  EXPECT_THAT(ops,
              Contains(AllOf(Field(&OpDesc::role, OpRole::Backward), Field(&OpDesc::role_var, "w"),
                             Field(&OpDesc::outputs, ElementsAre("w@GRAD")))));
  EXPECT_THAT(ops.back(),
              AllOf(Field(&OpDesc::type, "sgd"), Field(&OpDesc::role, OpRole::Optimize),
                    Field(&OpDesc::inputs, ElementsAre("w", "w@GRAD", "learning_rate_0")),
                    Field(&OpDesc::outputs, ElementsAre("w"))));
  EXPECT_THAT(fixture.startup.global_block().ops(),
              Contains(Field(&OpDesc::outputs, ElementsAre("learning_rate_0"))));
}

TEST(Block, AnOpThatIsAppendedAfterMinimizeSeesTheUpdate) {
  Fixture fixture;
  optimizer::SGD(0.5).minimize(buildLoss(fixture));
  const Block block = fixture.main.global_block();
  const std::string total = unique_name::generate("total");
  EXPECT_NE(unique_name::generate("total"), total);
  block.create_var(total, {2, 1}, 10);
  block.append_op({.type = "add", .inputs = {total, "w"}, .outputs = {total}});
  block.append_op({.type = "reduce",
                   .inputs = {total},
                   .outputs = {"largest"},
                   .attrs = {{"kind", "max"}, {"dims", std::vector<std::int64_t>{0, 1}}}});
  fixture.start();
  EXPECT_EQ(fixture.run({"largest"})[0].item(), 9.5F);
  EXPECT_THAT(valuesOf(fixture.var(total)), ElementsAre(9.5F, 9.F));
  EXPECT_EQ(std::get<std::string>(block.ops().back().attrs.at("kind")), "max");
}

TEST(Block, LayersCanFollowAnEditBeforeMinimize) {
  Fixture fixture;
  const Variable loss = buildLoss(fixture);
  fixture.main.global_block().append_op(
      {.type = "mul", .inputs = {loss.name(), loss.name()}, .outputs = {"square"}});
  optimizer::SGD(1).minimize(fixture.main.var("square") * 0.5);
  fixture.start();
  EXPECT_THAT(valuesOf(fixture.run({"w@GRAD"})[0]), ElementsAre(21.F, 28.F));
}

TEST(Block, AnOpThatDoesNotFitAddsNothing) {
  Fixture fixture;
  optimizer::SGD(0.5).minimize(buildLoss(fixture));
  const Block block = fixture.main.global_block();
  const std::string before = fixture.main.to_string();
  const std::vector<std::pair<OpDesc, std::string>> mistakes = {
      {{.type = "all_reduce",
        .inputs = {"w"},
        .outputs = {"w"},
        .attrs = {{"kind", "sum"}, {"ring", std::int64_t{3}}}},
       "has not opened"},
      {{.type = "fold"}, "there is no op 'fold'"},
      {{.type = "exp", .inputs = {"v"}, .outputs = {"y"}}, "no variable 'v'"},
      {{.type = "exp", .inputs = {"w"}, .outputs = {"y"}, .attrs = {{"k", true}}},
       "no attribute 'k'"},
      {{.type = "exp", .inputs = {"w"}}, "result"},
      {{.type = "add", .inputs = {"w"}, .outputs = {"y"}}, "operands"},
      {{.type = "add", .inputs = {"w", "x"}, .outputs = {"y"}}, "cannot combine shapes"},
      {{.type = "reduce", .inputs = {"w"}, .outputs = {"y"}}, "requires attribute"},
      {{.type = "transpose", .inputs = {"w"}, .outputs = {"y"}, .attrs = {{"order", 1.5}}},
       "order"},
      {{.type = "exp", .inputs = {"x"}, .outputs = {"w"}}, "it is declared here as"}};
  for (const auto &[op, message] : mistakes) {
    EXPECT_THAT(errorOf([&] { block.append_op(op); }),
                AllOf(HasSubstr("block_test.cpp:"), HasSubstr(message)));
  }
  EXPECT_THAT(errorOf([&] { block.create_var("w", {1}); }), HasSubstr("redefinition"));
  EXPECT_EQ(fixture.main.to_string(), before);
}

}  // namespace
}  // namespace fleet
