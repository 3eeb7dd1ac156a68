// In the file, an op has its name in "#", its attributes in "A", its operands in "I", its results
// in "O", and their notes in "OA". A value has its number in "%" and its type in "TT". Types and
// attributes have their kind in "#", and their contents in "D".

#include "frontends/paddle/files/json_program.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "frontends/paddle/files/blocks.h"
#include "frontends/paddle/files/counterparts.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet::paddle {
namespace {

using Json = nlohmann::json;
using Attribute = OpDesc::Attribute;
using TensorNames = std::vector<std::string>;

constexpr int kDenseTensor = 7;
constexpr std::size_t kMostOperands = 8192;

/// Paddle 2's number for a type of element, as an attribute or as a tensor's type spells it.
int numberOfType(const std::string &name) {
  static const std::map<std::string, int> kNumbers = {{"bool", 0},
                                                      {"0.t_bool", 0},
                                                      {"int16", 1},
                                                      {"0.t_i16", 1},
                                                      {"int32", 2},
                                                      {"0.t_i32", 2},
                                                      {"int64", 3},
                                                      {"0.t_i64", 3},
                                                      {"float16", 4},
                                                      {"0.t_f16", 4},
                                                      {"float32", 5},
                                                      {"0.t_f32", 5},
                                                      {"float64", 6},
                                                      {"0.t_f64", 6},
                                                      {"uint8", 20},
                                                      {"0.t_ui8", 20},
                                                      {"int8", 21},
                                                      {"0.t_i8", 21},
                                                      {"Undefined(ALL_DTYPE)", -1}};
  const auto found = kNumbers.find(name);
  if (found == kNumbers.end()) fail("Fleet lacks the type {}", name);
  return found->second;
}

const Json &listIn(const Json &object, const char *key) {
  const Json &list = object.at(key);
  if (!list.is_array()) fail("its \"{}\" is not a list", key);
  return list;
}

std::string kindOf(const Json &object) { return object.at("#").get<std::string>(); }

/// JSON has no numbers for the infinities and NaN, so Paddle puts their names in "VD".
double floatIn(const Json &value) {
  if (!value.contains("VD")) return value.at("D").get<double>();
  const auto name = value.at("VD").get<std::string>();
  if (name == "INF" || name == "-INF") return name == "INF" ? HUGE_VAL : -HUGE_VAL;
  return NAN;
}

std::int64_t integerOf(const Json &number) {
  if (number.is_boolean()) return number.get<bool>() ? 1 : 0;
  if (!number.is_number_integer()) {
    fail("it has {} in the place of an integer",
         number.is_primitive() ? number.dump() : std::string("an ") + number.type_name());
  }
  return number.get<std::int64_t>();
}

bool holdsFloat(const Json &value) { return kindOf(value).starts_with("0.a_f"); }

Attribute attributeOf(const std::string &name, const Json &value) {
  Attribute attribute;
  attribute.set_name(name);
  const std::string kind = kindOf(value);
  if (holdsFloat(value)) {
    attribute.set_d(floatIn(value));
  } else if (kind == "0.a_bool" || kind == "0.a_i32" || kind == "0.a_i64" || kind == "0.a_index") {
    attribute.set_l(integerOf(value.at("D")));
  } else if (kind == "0.a_str" || kind == "1.a_layout") {
    attribute.set_s(value.at("D").get<std::string>());
  } else if (kind == "1.a_dtype") {
    attribute.set_l(numberOfType(value.at("D").get<std::string>()));
  } else if (kind == "1.a_intarray") {
    for (const Json &each : listIn(value, "D")) attribute.add_longs(integerOf(each));
  } else if (kind == "1.a_scalar") {
    const Json &number = listIn(value, "D").at(1);  // Its type comes first.
    attribute.set_d(number.is_number_float() ? number.get<double>()
                                             : static_cast<double>(integerOf(number)));
  } else if (kind == "0.a_array") {
    for (const Json &each : listIn(value, "D")) {
      holdsFloat(each) ? attribute.add_doubles(floatIn(each))
                       : attribute.add_longs(integerOf(each.at("D")));
    }
  } else {
    fail("its attribute '{}' is a {}, which Fleet cannot read", name, kind);
  }
  return attribute;
}

/// Null if the list lacks the attribute.
const Json *findAttribute(const Json &op, const char *list, const std::string &name) {
  if (!op.contains(list)) return nullptr;
  for (const Json &each : listIn(op, list)) {
    if (each.at("N").get<std::string>() == name) return &each.at("AT");
  }
  return nullptr;
}

Attribute requiredAttribute(const Json &op, const std::string &name) {
  const Json *value = findAttribute(op, "A", name);
  if (value == nullptr) fail("it lacks the attribute '{}'", name);
  return attributeOf(name, *value);
}

/// What `full` or `full_int_array` gives, as an attribute that reads as a number and as a list.
/// Returns nothing for a tensor that is not a number or a short vector.
std::optional<Attribute> constantOf(const Json &op, bool isVector) {
  constexpr double kLargestInteger = 9e18;
  Attribute constant = requiredAttribute(op, "value");
  if (!isVector) {
    const auto isOne = [](std::int64_t size) { return size == 1; };
    if (!std::ranges::all_of(requiredAttribute(op, "shape").longs(), isOne)) return std::nullopt;
    const double value = constant.has_d() ? constant.d() : static_cast<double>(constant.l());
    constant.set_d(value);
    if (value == std::trunc(value)) {
      constant.add_longs(
          static_cast<std::int64_t>(std::clamp(value, -kLargestInteger, kLargestInteger)));
    }
  }
  if (constant.longs_size() == 1) constant.set_l(constant.longs(0));
  return constant;
}

void fillSlot(OpDesc::Slot &slot, const std::string &name, const TensorNames &arguments) {
  slot.set_name(name);
  slot.mutable_arguments()->Add(arguments.begin(), arguments.end());
}

/// The message without the library's number for it.
std::string causeOf(const std::exception &error) {
  const std::string text = error.what();
  return text.starts_with("[json.") ? text.substr(text.find(' ') + 1) : text;
}

/// The one block in a region of an op, or of the program.
const Json &blockIn(const Json &owner, std::size_t region) {
  return listIn(listIn(owner, "regions").at(region), "blocks").at(0);
}

/// The operand that an op changes, or null. Batch norms and `rnn` change only their own state.
const Json *changedOperand(const Json &op) {
  const std::string kind = kindOf(op);
  if (!kind.ends_with('_') || kind.ends_with("batch_norm_") || kind == "1.rnn_") return nullptr;
  return &listIn(op, "I").at(kind == "1.assign_out_" ? 1 : 0);
}

class Translator {
 public:
  Translator() { open_.push_back({read_.program.add_blocks()}); }

  void addAll(const Json &ops) {
    for (const Json &op : ops) {
      number_ = ++count_;
      add(op);
    }
  }

  /// The number of the op that is being read.
  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] bool hasFetches() const { return !fetches_.empty(); }

  /// Most of the ops that nothing needs are constants that have become attributes.
  JsonProgram finish() {
    for (const OpDesc &fetch : fetches_) *open_[0].block->add_ops() = fetch;
    dropUnneeded(read_.program);
    return std::move(read_);
  }

 private:
  /// A block that is being read.
  struct Open {
    BlockDesc *block;
    std::set<std::string> local, written;
  };

  void add(const Json &op) {
    const std::string kind = kindOf(op);
    if (kind == "p") return addParameter(op);
    if (kind == "1.data" || kind == "1.feed") return addInput(op);
    if (kind == "1.fetch") return addFetch(op);
    if (kind == "0.combine" || kind == "0.split" || kind == "0.slice") return regroup(op, kind);
    if (kind == "1.while") return addLoop(op);
    if (kind == "1.if") return addBranches(op);
    if (kind == "2.yield") return;  // The op that has the block reads it.

    std::string name = kind.substr(kind.find('.') + 1);
    if (name.ends_with('_')) name.pop_back();
    const Counterpart *form = kind.starts_with("1.") ? counterpartOf(name) : nullptr;
    form != nullptr ? translate(op, *form, addOp(form->type)) : keep(op, kind);
    if (name == "full" || name == "full_int_array") {
      if (const std::optional<Attribute> constant = constantOf(op, name != "full"))
        constants_[namesOf(listIn(op, "O").at(0)).at(0)] = *constant;
    }
    const Json *changed = changedOperand(op);
    if (changed == nullptr) return;
    // Later ops that read the operand see the result, and so do later rounds and outer blocks.
    const Json &result = listIn(op, "O").at(0);
    const std::string target = namesOf(*changed).at(0);
    if (open_.size() == 1 && !open_[0].local.contains(target)) {
      values_[integerOf(changed->at("%"))] = namesOf(result);  // It is an input or a parameter.
      return;
    }
    assign(target, namesOf(result).at(0));
    values_[integerOf(result.at("%"))] = {target};
  }

  OpDesc &addOp(const std::string &type) {
    OpDesc &made = *open_.back().block->add_ops();
    made.set_type(type);
    made.set_number(number_);
    return made;
  }

  void addUnary(const char *type, const std::string &target, const std::string &source) {
    OpDesc &made = addOp(type);
    fillSlot(*made.add_inputs(), "X", {source});
    fillSlot(*made.add_outputs(), "Out", {target});
    open_.back().written.insert(target);
    constants_.erase(target);
  }

  void assign(const std::string &target, const std::string &source) {
    addUnary("assign", target, source);
  }

  void assignAll(const TensorNames &targets, const TensorNames &sources) {
    if (targets.size() != sources.size())
      fail("it has {} value(s) where {} are needed", sources.size(), targets.size());
    for (std::size_t i = 0; i < targets.size(); ++i) assign(targets[i], sources[i]);
  }

  /// What a loop changes is no constant even before the op that changes it.
  void forgetChanged(const Json &owner, int depth) {
    if (depth > kDeepestBlock) fail("it nests over {} blocks", kDeepestBlock);
    for (std::size_t region = 0; region < listIn(owner, "regions").size(); ++region) {
      for (const Json &op : listIn(blockIn(owner, region), "ops")) {
        if (op.contains("regions")) forgetChanged(op, depth + 1);
        const Json *changed = changedOperand(op);
        const auto names = changed ? values_.find(integerOf(changed->at("%"))) : values_.end();
        if (names == values_.end()) continue;
        for (const std::string &name : names->second) constants_.erase(name);
      }
    }
  }

  /// Makes `block` the body of `made`. Its arguments begin as `arguments`, and what it yields is
  /// assigned to `results`.
  void addBody(OpDesc &made, const Json &block, const TensorNames &arguments,
               const TensorNames &results) {
    Attribute &body = *made.add_attrs();
    body.set_name("sub_block");
    body.set_block(read_.program.blocks_size());
    open_.push_back({read_.program.add_blocks()});
    TensorNames own;
    for (const Json &argument : listIn(block, "args")) {
      const std::int64_t number = integerOf(argument.at("#"));
      values_[number] = {own.emplace_back(fmt::format("argument_{}", number))};
    }
    open_.back().local.insert(own.begin(), own.end());
    assignAll(own, arguments);
    const Json &ops = listIn(block, "ops");
    addAll(ops);
    number_ = made.number();
    const bool yields = !ops.empty() && kindOf(ops.back()) == "2.yield";
    assignAll(results, yields ? allOperands(ops.back()) : TensorNames());

    TensorNames changed;
    std::ranges::set_difference(open_.back().written, open_.back().local,
                                std::back_inserter(changed));
    open_.pop_back();
    open_.back().written.insert(changed.begin(), changed.end());
    fillSlot(*made.add_outputs(), "Out", changed);
  }

  TensorNames defineAll(const Json &op) {
    TensorNames all;
    for (const Json &result : listIn(op, "O")) {
      for (const std::string &name : define(result)) all.push_back(name);
    }
    return all;
  }

  /// A name for a value that the op needs only here.
  std::string addLocal(const char *stem) {
    return *open_.back().local.insert(fmt::format("{}_{}", stem, number_)).first;
  }

  /// The condition is the first of the operands, and of what the body yields.
  void addLoop(const Json &op) {
    forgetChanged(op, static_cast<int>(open_.size()));
    const TensorNames first = allOperands(op);
    const TensorNames results = defineAll(op);
    TensorNames carried = {addLocal("condition")};
    carried.insert(carried.end(), results.begin(), results.end());
    assignAll(carried, first);
    OpDesc &made = addOp("while");
    fillSlot(*made.add_inputs(), "Condition", {carried[0]});
    addBody(made, blockIn(op, 0), results, carried);
  }

  void addBranches(const Json &op) {
    forgetChanged(op, static_cast<int>(open_.size()));
    const TensorNames conditions = {namesOf(listIn(op, "I").at(0)).at(0), addLocal("otherwise")};
    addUnary("logical_not", conditions[1], conditions[0]);
    const TensorNames results = defineAll(op);
    for (std::size_t region = 0; region < conditions.size(); ++region) {
      OpDesc &made = addOp("conditional_block");
      fillSlot(*made.add_inputs(), "Cond", {conditions[region]});
      Attribute &isScalar = *made.add_attrs();
      isScalar.set_name("is_scalar_condition");
      isScalar.set_b(true);
      addBody(made, blockIn(op, region), {}, results);
    }
  }

  /// The tensors that a value stands for. Value 0 is an operand that is left out.
  [[nodiscard]] TensorNames namesOf(const Json &value) const {
    const std::int64_t number = integerOf(value.at("%"));
    const auto found = values_.find(number);
    if (found == values_.end()) fail("it uses value {}, which no earlier op gives", number);
    return found->second;
  }

  TensorNames define(const Json &result) {
    const std::int64_t number = integerOf(result.at("%"));
    if (number == 0) return {};
    TensorNames names = {fmt::format("value_{}", number)};
    if (const Json &type = result.at("TT"); kindOf(type) == "0.t_vec") {
      names.resize(listIn(type, "D").size());
      for (std::size_t i = 0; i < names.size(); ++i)
        names[i] = fmt::format("value_{}_{}", number, i);
    }
    open_.back().local.insert(names.begin(), names.end());
    return values_[number] = names;
  }

  void declare(const std::string &name, const Json &result, bool isSaved) {
    const Json &type = result.at("TT");
    if (kindOf(type) != "0.t_dtensor") fail("'{}' is a {}, not a dense tensor", name, kindOf(type));
    VarDesc &var = *open_[0].block->add_vars();
    var.set_name(name);
    var.set_persistable(isSaved);
    var.mutable_type()->set_kind(kDenseTensor);
    TensorDesc &tensor = *var.mutable_type()->mutable_lod_tensor()->mutable_tensor();
    tensor.set_data_type(numberOfType(kindOf(listIn(type, "D").at(0))));
    for (const Json &size : type.at("D").at(1)) tensor.add_dims(integerOf(size));
    values_[integerOf(result.at("%"))] = {name};
  }

  /// A parameter has a short form. Its name is its fourth attribute, and its notes say whether it
  /// persists, and then whether its gradient is stopped.
  void addParameter(const Json &op) {
    const auto name = listIn(op, "A").at(3).get<std::string>();
    declare(name, op.at("O"), /*isSaved=*/true);
    if (op.contains("OA")) read_.stopsGradient[name] = integerOf(listIn(op, "OA").at(1)) != 0;
  }

  void addInput(const Json &op) {
    const std::string name = requiredAttribute(op, "name").s();
    const Json *note = findAttribute(op, "OA", "persistable");
    const bool isSaved = note != nullptr && integerOf(listIn(*note, "D").at(0).at("D")) != 0;
    declare(name, listIn(op, "O").at(0), isSaved);
    if (isSaved) {
      read_.stopsGradient[name] = true;
      return;
    }
    OpDesc &made = addOp("feed");
    fillSlot(*made.add_outputs(), "Out", {name});
    if (findAttribute(op, "A", "col") != nullptr) *made.add_attrs() = requiredAttribute(op, "col");
  }

  /// The op names its result, which a further op at the end fetches.
  void addFetch(const Json &op) {
    const std::string name = requiredAttribute(op, "name").s();
    assign(name, namesOf(listIn(op, "I").at(0)).at(0));
    OpDesc &fetch = fetches_.emplace_back();
    fetch.set_type("fetch");
    fetch.set_number(number_);
    fillSlot(*fetch.add_inputs(), "X", {name});
    *fetch.add_attrs() = requiredAttribute(op, "col");
  }

  [[nodiscard]] TensorNames allOperands(const Json &op) const {
    TensorNames all;
    for (const Json &operand : listIn(op, "I")) {
      for (const std::string &name : namesOf(operand)) all.push_back(name);
      // Lists of lists could double at each op.
      if (all.size() > kMostOperands) fail("it has over {} operands", kMostOperands);
    }
    return all;
  }

  /// Makes a list of tensors, or takes one apart.
  void regroup(const Json &op, const std::string &kind) {
    const TensorNames all = allOperands(op);
    std::size_t index = kind == "0.slice" ? requiredAttribute(op, "index").l() : 0;
    for (const Json &result : listIn(op, "O")) {
      if (index >= all.size()) fail("its list has only {} tensor(s)", all.size());
      values_[integerOf(result.at("%"))] = kind == "0.combine" ? all : TensorNames{all[index++]};
    }
  }

  void translate(const Json &op, const Counterpart &form, OpDesc &made) {
    for (const Json &each : listIn(op, "A")) {
      const auto name = each.at("N").get<std::string>();
      if (name == "place" || name == "stop_gradient" || name.starts_with("op_")) continue;
      if (name == "sub_block") fail("it has an attribute 'sub_block' of Paddle 2");
      const auto other = form.renamed.find(name);
      *made.add_attrs() =
          attributeOf(other == form.renamed.end() ? name : other->second, each.at("AT"));
    }
    for (const std::string &name : form.flags) {
      Attribute &flag = *made.add_attrs();
      flag.set_name(name);
      flag.set_b(true);
    }
    const Json &operands = listIn(op, "I");
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const Counterpart::Operand further{.input = fmt::format("number {}", i + 1)};
      addOperand(made, i < form.operands.size() ? form.operands[i] : further, namesOf(operands[i]));
    }
    const Json &results = listIn(op, "O");
    for (std::size_t i = 0; i < results.size(); ++i)
      fillSlot(*made.add_outputs(), i < form.results.size() ? form.results[i] : "-",
               define(results[i]));
  }

  void addOperand(OpDesc &made, const Counterpart::Operand &place, const TensorNames &names) const {
    if (names.empty()) return;
    const auto constant = names.size() == 1 ? constants_.find(names[0]) : constants_.end();
    if (!place.attribute.empty() && constant != constants_.end()) {
      (*made.add_attrs() = constant->second).set_name(place.attribute);
    } else if (!place.input.empty()) {
      fillSlot(*made.add_inputs(), place.input, names);
    } else if (!place.attribute.empty()) {
      fail("its {} is computed, where Fleet needs a constant", place.attribute);
    }
  }

  void keep(const Json &op, const std::string &kind) {
    OpDesc &made = addOp(kind.starts_with("1.") ? "pd_op" + kind.substr(1) : kind);
    fillSlot(*made.add_inputs(), "X", allOperands(op));
    for (const Json &result : listIn(op, "O")) {
      const TensorNames names = define(result);
      // An op with a body may change other values too, so it has no results to go unused.
      if (!op.contains("regions")) fillSlot(*made.add_outputs(), "Out", names);
    }
  }

  JsonProgram read_;
  std::vector<Open> open_;  ///< The outermost comes first.
  int count_ = 0, number_ = 0;
  std::map<std::int64_t, TensorNames> values_ = {{0, {}}};
  std::map<std::string, Attribute> constants_;
  std::vector<OpDesc> fetches_;
};

const Json &opsOf(const Json &root, const std::string &file) {
  try {
    if (root.at("base_code").at("magic").get<std::string>() != "pir")
      fail("its magic is not 'pir'");
    return listIn(blockIn(root.at("program"), 0), "ops");
  } catch (const std::exception &error) {
    fail("{} is not a program of Paddle 3: {}", file, causeOf(error));
  }
}

}  // namespace

JsonProgram readJsonProgram(const std::filesystem::path &file) {
  Json root;
  try {
    root = Json::parse(readFile(file));
  } catch (const Json::exception &error) {
    fail("{} is truncated, or is not JSON: {}", file.string(), causeOf(error));
  }
  Translator translator;
  const Json &ops = opsOf(root, file.string());
  try {
    translator.addAll(ops);
  } catch (const std::exception &error) {
    fail("{}: cannot read op {}: {}", file.string(), translator.number(), causeOf(error));
  }
  if (!translator.hasFetches())
    fail("{} has no fetch op; save it with Paddle's save_inference_model or jit.save",
         file.string());
  return translator.finish();
}

}  // namespace fleet::paddle
