// What the API refuses, what it says, and that it carries on afterwards.

#include <cmath>

#include "fleet/models.h"
#include "tests/support/fixture.h"

namespace fleet {
namespace {

using namespace layers;     // NOLINT(google-build-using-namespace)
using namespace optimizer;  // NOLINT(google-build-using-namespace)
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

/// Expects an error that names the line of this call and `cause`, and an unchanged program.
void expectRefusal(const std::string &cause, const std::function<void()> &action,
                   Where where = Where::current()) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "");
  const std::string before = default_main_program().to_string();
  const std::string place = where.file_name() + (":" + std::to_string(where.line())) + ": ";
  EXPECT_THAT(errorOf(action), AllOf(StartsWith(place), HasSubstr(cause)));
  EXPECT_EQ(default_main_program().to_string(), before);
}

class Refusal : public testing::Test {
 protected:
  /// The program still trains, and numbers its layers as if nothing had been tried.
  void TearDown() override {
    SGD(1).minimize(mean(fc(x, 1)));
    fixture.start();
    fixture.run();
    EXPECT_EQ(fixture.var("fc_0.b_0").item(), -1);
  }

  Fixture fixture;
  const Variable x = fixture.input("x", uniform({2, 4}, 1));
  const Variable y = data("y", {5});
  const Variable ids = data("ids", {1}, DType::Int64);
  const Variable image = data("image", {3, 6, 6});
  const Variable w = create_parameter({3, 2}, {.name = "w"});
  const Variable flipped = transpose(x, {1, 0});
  const Variable scalar = mean(x);
};

TEST_F(Refusal, OfShapesThatDoNotFit) {
  expectRefusal("[batch, 4] and [batch, 5]", [&] { x + y; });
  expectRefusal("[batch, 4] and [4, batch]", [&] { x - flipped; });
  expectRefusal("axis 1", [&] { elementwise_add(x, w, {.axis = 1}); });
  expectRefusal("[3, 2]", [&] { matmul(x, w); });
  expectRefusal("[batch, 3, 6, 6]", [&] { matmul(image, w); });
  expectRefusal("[batch, 5]", [&] { concat({x, y}, 0); });
  expectRefusal("no dimension 2", [&] { concat({x, y}, 2); });
  expectRefusal("must be an input", [&] { concat({}); });
  expectRefusal("[batch, 4] cannot become [batch, 3]", [&] { reshape(x, {0, 3}); });
  expectRefusal("cannot become [-1, -1]", [&] { reshape(x, {-1, -1}); });
  expectRefusal("[-2, 4]", [&] { reshape(x, {-2, 4}); });
  expectRefusal("[0, 0]", [&] { transpose(x, {0, 0}); });
  expectRefusal("[1, 0]", [&] { transpose(image, {1, 0}); });
  expectRefusal("positions 3 to 2", [&] { slice(x, 1, 3, 2); });
  expectRefusal("twice", [&] { reduce_sum(x, {.dim = {1, -1}}); });
  expectRefusal("no dimension -1", [&] { softmax(scalar); });
  expectRefusal("[batch, 5]", [&] { square_error_cost(x, y); });
  expectRefusal("[batch, 1]", [&] { cross_entropy(image, ids); });
  expectRefusal("need labels of shape [4, 1]", [&] { cross_entropy(flipped, ids); });
  expectRefusal("labels", [&] { softmax_with_cross_entropy(scalar, scalar, {true}); });
  expectRefusal("no features", [&] { fc(flipped, 3); });
  expectRefusal("[batch, 4]", [&] { fc({image, x}, 3, {.num_flatten_dims = 2}); });
  expectRefusal("[batch, 4]", [&] { conv2d(x, 3, 3); });
  expectRefusal("window", [&] { conv2d(image, 3, 7); });
  expectRefusal("no dimension 1", [&] { batch_norm(scalar); });
  expectRefusal("shared as [4, 2]", [&] { fc(x, 2, {.param_attr = {.name = "w"}}); });
}

TEST_F(Refusal, OfTypesAndSettings) {
  expectRefusal("float32 and int64", [&] { x + ids; });
  expectRefusal("0.5 is not int64", [&] { ids + 0.5; });
  expectRefusal("is not int64", [&] { ids + 1e30; });
  expectRefusal("is not int32", [&] { fill_constant({1}, NAN, DType::Int32); });
  expectRefusal("2 is not bool", [&] { fill_constant({1}, 2, DType::Bool); });
  expectRefusal("must be float32", [&] { relu(ids); });
  expectRefusal("must be float32", [&] { ids / ids; });
  expectRefusal("must be float32", [&] { elementwise_add(ids, 1, {.act = Act::Relu}); });
  expectRefusal("must be int64", [&] { cross_entropy(x, y); });
  expectRefusal("must be bool", [&] { where(x, 1, 2); });
  expectRefusal("already has a variable 'x'", [&] { data("x", {1}); });
  expectRefusal("needs a name", [&] { data("", {1}); });
  expectRefusal("[3, 0]", [&] { data("z", {3, 0}); });
  expectRefusal("[batch, 3, batch]", [&] { data("z", {3, -1}); });
  expectRefusal("2^40", [&] { create_parameter({1L << 32, 1L << 32}); });
  expectRefusal("'main'", [&] { create_parameter({1}, {.name = "main"}); });
  expectRefusal("'x'", [&] { create_parameter({1}, {.name = "x"}); });
  expectRefusal("spread", [&] { create_parameter({1}, {"", initializer::Uniform(1, 0)}); });
  expectRefusal("learning_rate", [&] { create_parameter({1}, {.learning_rate = -1}); });
  expectRefusal("[4, 0]", [&] { fc(x, 0); });
  expectRefusal("stride", [&] { conv2d(image, 3, 3, {.stride = 0}); });
  expectRefusal("padding", [&] { pool2d(image, {.pool_size = 2, .pool_padding = 2}); });
  expectRefusal("momentum", [&] { batch_norm(x, {.momentum = 2}); });
  expectRefusal("padding_idx 5", [&] { embedding(ids, {5, 2}, {.padding_idx = 5}); });
  expectRefusal("{rows, width}", [&] { embedding(ids, {5}); });
  expectRefusal("dropout", [&] { dropout(x, 1.5); });
  expectRefusal("k", [&] { accuracy(x, ids, 0); });
  EXPECT_THAT(errorOf([&] { x.set_error_clip(1, -1); }), HasSubstr("minimum comes first"));
  EXPECT_THAT(errorOf([] { static_cast<void>(models::resnet_cifar10(9)); }), HasSubstr("not 9"));
  EXPECT_THAT(errorOf([] { Executor(CPUPlace{-1}); }), HasSubstr("not -1"));
}

TEST_F(Refusal, OfConditionalsAndForeignVariables) {
  const Variable yes = less_than(0, 1);
  const Variable many = less_than(x, 1);
  std::optional<Variable> inner;
  const auto wide = [&] { return inner.emplace(fc(x, 5)); };
  const auto narrow = [&] { return x; };
  expectRefusal("one boolean", [&] { cond(many, narrow, narrow); });
  expectRefusal("[batch, 5] and", [&] { cond(yes, wide, narrow); });
  EXPECT_THAT(errorOf([&] { static_cast<void>(inner->shape()); }), HasSubstr("refused"));
  EXPECT_THROW(cond(yes, wide, []() -> Variable { throw std::logic_error(""); }), std::logic_error);

  cond(yes, [&] { return inner.emplace(exp(x)); }, narrow);
  expectRefusal("branch of a cond", [&] { relu(*inner); });
  EXPECT_THAT(errorOf([&] { fixture.run({*inner}); }), HasSubstr("outside a conditional"));

  const Fixture other;
  data("x", {4});
  expectRefusal("another program", [&] { relu(x); });
}

TEST_F(Refusal, OfMinimize) {
  const Variable loss = mean(w);
  expectRefusal("take its mean", [&] { SGD(1).minimize(x); });
  expectRefusal("no parameter", [&] { SGD(1).minimize(scalar); });
  expectRefusal("not -1", [&] { SGD(-1).minimize(loss); });
  expectRefusal("not nan", [&] { SGD(NAN).minimize(loss); });
  expectRefusal("beta1", [&] { Adam(1, {.beta1 = 1}).minimize(loss); });
  expectRefusal("decay_steps", [&] { SGD(exponential_decay(1, 0, 0.5)).minimize(loss); });
  expectRefusal("boundaries", [&] { SGD(piecewise_decay({1, 2}, {1, 2})).minimize(loss); });
  expectRefusal("clip_norm", [&] { SGD(1, {{}, clip::GradientClipByNorm(0)}).minimize(loss); });
  expectRefusal("coeff", [&] { SGD(1, {regularizer::L2Decay(-1)}).minimize(loss); });
  const Variable copy = fixture.main.clone(true).var(loss.name());
  expectRefusal("clone for testing", [&] { SGD(1).minimize(copy); });

  const Fixture other;
  const Variable trained = mean(create_parameter({1}));
  SGD(1).minimize(trained);
  expectRefusal("already minimized", [&] { SGD(1).minimize(trained); });
}

class BadStep : public testing::Test {
 protected:
  BadStep() {
    const Variable hidden = dropout(batch_norm(fixture.input("x", uniform({3, 4}, 1))), 0.5);
    const Variable rows = embedding(fixture.input("id", column({0, 6, 2})), {7, 4}, {true});
    const Variable scores = fc(hidden + rows, 5, {Act::Softmax});
    const Variable label = fixture.input("label", column({4, 0, -100}));
    data("unused", {2});
    Adam(exponential_decay(0.1, 1, 0.5)).minimize(mean(cross_entropy(scores, label)));
  }

  /// The error of a step in which input `name` is `value`, or missing. No variable may change.
  std::string errorWith(const std::string &name, const std::optional<Tensor> &value) {
    Feed feed = fixture.feed;
    feed.erase(name);
    if (value) feed[name] = *value;
    const Tensors before = fixture.snapshot();
    const std::string error = errorOf([&] { fixture.executor.run(fixture.main, feed); });
    EXPECT_TRUE(areClose(fixture.snapshot(), before, 0)) << "after: " << error;
    return error;
  }

  Fixture fixture;
};

TEST_F(BadStep, ChangesNothingAndNamesTheInput) {
  fixture.start();
  fixture.run();
  const Tensors expected = fixture.snapshot();
  fixture.start();

  EXPECT_EQ(errorWith("x", {}), "input 'x' needs float32 [-1, 4], but is not fed");
  EXPECT_THAT(errorWith("x", uniform({3, 5}, 1)), HasSubstr("is fed float32 [3, 5]"));
  EXPECT_THAT(errorWith("x", uniform({12}, 1)), HasSubstr("is fed float32 [12]"));
  EXPECT_THAT(errorWith("label", uniform({3, 1}, 1)), HasSubstr("'label' needs int64"));
  EXPECT_THAT(errorWith("label", column({1})), HasSubstr("fed 1 samples, but 'id' is fed 3"));
  EXPECT_THAT(errorWith("unused", uniform({3, 3}, 1)), HasSubstr("'unused' needs"));
  EXPECT_THAT(errorWith("z", Tensor()), HasSubstr("no input 'z' to feed; its inputs are [x, id"));
  EXPECT_THAT(errorWith("label", column({0, 5, 0})),
              AllOf(HasSubstr("label 5 of sample 1"), HasSubstr("0 to 4"), HasSubstr(__FILE__)));
  EXPECT_THAT(errorWith("label", column({-1, 0, 0})), HasSubstr("label -1 of sample 0"));
  EXPECT_THAT(errorWith("id", column({0, 0, 7})), HasSubstr("id 7 of sample 2"));
  EXPECT_THAT(errorWith("id", column({-100, 0, 0})), HasSubstr("id -100 of sample 0"));
  EXPECT_THAT(errorOf([&] { fixture.run({"nothing"}); }), HasSubstr("cannot fetch 'nothing'"));
  EXPECT_THAT(errorOf([&] { fixture.executor.run(fixture.startup, fixture.feed); }),
              HasSubstr("nothing to feed"));

  fixture.run();
  EXPECT_TRUE(areClose(fixture.snapshot(), expected, 0));
}

TEST_F(BadStep, BeforeStartupOrInAnotherModelsScope) {
  EXPECT_THAT(errorOf([&] { fixture.run(); }), HasSubstr("run the startup program first"));
  EXPECT_THAT(fixture.scope.var_names(), testing::IsEmpty());
  fixture.start();
  fixture.var("fc_0.b_0") = uniform({6}, 1);
  EXPECT_THAT(errorOf([&] { fixture.run(); }), HasSubstr("'fc_0.b_0' is float32 [6] in the scope"));
  fixture.var("fc_0.b_0") = uniform({5}, 1);
  EXPECT_EQ(errorOf([&] { fixture.run(); }), "no error");
}

}  // namespace
}  // namespace fleet
