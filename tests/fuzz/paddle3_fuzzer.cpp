// The reader of Paddle 3's programs. tests/frontends/python/test_paddle3_models.py mutates the ops.

#include <fmt/ranges.h>

#include <algorithm>

#include "frontends/paddle/files/blocks.h"
#include "frontends/paddle/files/json_program.h"
#include "tests/fuzz/fuzz.h"

namespace fleet::fuzz {
namespace {

using Texts = std::vector<std::string>;

constexpr const char *kTensor = R"({"#":"0.t_dtensor","D":[{"#":"0.t_f32"},[-1,2]]})";

std::string attribute(const char *name, const char *kind, const char *value) {
  return fmt::format(R"({{"N":"{}","AT":{{"#":"{}","D":{}}}}})", name, kind, value);
}

std::string block(const Texts &ops, const char *arguments = "") {
  return fmt::format(R"({{"blocks":[{{"args":[{}],"ops":[{}]}}]}})", arguments,
                     fmt::join(ops, ","));
}

std::string op(const char *kind, const std::vector<int> &operands, const std::vector<int> &results,
               const Texts &attributes = {}, const Texts &regions = {}) {
  Texts in;
  Texts out;
  for (const int value : operands) in.push_back(fmt::format(R"({{"%":{}}})", value));
  for (const int value : results)
    out.push_back(fmt::format(R"({{"%":{},"TT":{}}})", value, kTensor));
  const std::string bodies = fmt::format(R"(,"regions":[{}])", fmt::join(regions, ","));
  return fmt::format(R"({{"#":"{}","A":[{}],"I":[{}],"O":[{}]{}}})", kind,
                     fmt::join(attributes, ","), fmt::join(in, ","), fmt::join(out, ","),
                     regions.empty() ? "" : bodies);
}

/// The ops make value 3 of the input 1 and the constant 2.
std::string program(Texts ops) {
  ops.insert(ops.begin(),
             {op("1.data", {}, {1}, {attribute("name", "0.a_str", R"("x")")}),
              op("1.full", {}, {2},
                 {attribute("shape", "1.a_intarray", "[1]"), attribute("value", "0.a_f64", "1.0"),
                  attribute("dtype", "1.a_dtype", R"("int64")")})});
  ops.push_back(op("1.fetch", {3}, {},
                   {attribute("name", "0.a_str", R"("y")"), attribute("col", "0.a_i32", "0")}));
  return fmt::format(R"({{"base_code":{{"magic":"pir"}},"program":{{"regions":[{}]}}}})",
                     block(ops));
}

}  // namespace

void run(std::string_view bytes) {
  const paddle::ProgramDesc read = paddle::readJsonProgram(asFile(bytes, "model.json")).program;
  const auto isFetch = [](const paddle::OpDesc &each) { return each.type() == "fetch"; };
  require(std::ranges::any_of(read.blocks(0).ops(), isFetch), "a program has a fetch");
  for (int number = 0; number < read.blocks_size(); ++number) {
    for (const paddle::OpDesc &each : read.blocks(number).ops()) {
      const std::optional<int> body = paddle::bodyOf(each);
      require(!body || (*body > number && *body < read.blocks_size()), "a body is a later block");
      require(each.number() > 0, "an op has its number");
    }
  }
}

std::vector<std::string> seeds() {
  const std::string branches =
      op("1.if", {-1}, {4}, {},
         {block({op("1.increment_", {2}, {5}, {attribute("value", "1.a_scalar", R"(["f",1.5])")}),
                 op("2.yield", {5}, {})}),
          block({op("2.yield", {-1}, {})})});
  return {program({fmt::format(R"({{"#":"p","A":[0,1,1,"w"],"O":{{"%":4,"TT":{}}},"OA":[1,0]}})",
                               kTensor),
                   op("1.matmul", {1, 4}, {3}, {attribute("transpose_y", "0.a_bool", "true")})}),
          program({op("0.combine", {1, 1}, {4}), op("0.split", {4}, {5, 6}),
                   op("0.slice", {4}, {7}, {attribute("index", "0.a_i32", "1")}),
                   op("1.concat", {4, 2}, {3})}),
          program({op("1.full_int_array", {}, {4},
                      {attribute("value", "0.a_array", R"([{"#":"0.a_i64","D":-1}])")}),
                   op("1.reshape_", {1, 4}, {5}), op("1.unknown", {5}, {3})}),
          program({op("1.while", {2, 1}, {3}, {},
                      {block({branches, op("2.yield", {2, 4}, {})}, R"({"#":-1})")})})};
}

}  // namespace fleet::fuzz
