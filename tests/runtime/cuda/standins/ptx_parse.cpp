// Reads PTX text.

#include <fmt/core.h>

#include <cctype>
#include <charconv>
#include <cstring>
#include <unordered_map>

#include "tests/runtime/cuda/standins/device.h"
#include "tests/runtime/cuda/standins/memory.h"
#include "tests/runtime/cuda/standins/ptx_machine.h"

namespace fleet::standin::ptx {
namespace {

bool isWordCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || std::strchr("_$%.", c);
}

std::optional<uint64_t> toNumber(std::string_view word) {
  if (word.ends_with('U')) word.remove_suffix(1);
  // 0f and 0d precede the bits of a float and of a double.
  const bool hex = word.size() > 2 && word[0] == '0' && std::strchr("xXfFdD", word[1]);
  const char *end = word.data() + word.size();
  uint64_t value = 0;
  const auto [stop, error] =
      std::from_chars(word.data() + (hex ? 2 : 0), end, value, hex ? 16 : 10);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

std::optional<Type> toType(std::string_view word) {
  if (word == "pred") return Type{Type::Unsigned, 1};
  const bool pair = word.ends_with("16x2");
  if (pair) word.remove_suffix(2);
  if (word == "bf16") return Type{Type::Brain, 16, pair};
  if (word.empty() || !std::strchr("busf", word[0])) return std::nullopt;
  const uint64_t bits = toNumber(word.substr(1)).value_or(0);
  if (bits < 8 || bits > 64 || (pair && word[0] != 'f')) return std::nullopt;
  const auto kind = word[0] == 'f' ? Type::Float : word[0] == 's' ? Type::Signed : Type::Unsigned;
  return Type{kind, static_cast<uint8_t>(bits), pair};
}

class Parser {
 public:
  Parser(std::string_view text, int device) : rest_(text), device_(device) { next(); }

  Program parseModule() {
    declareSpecials();
    while (!token_.empty()) {
      statement_ = token_.data();
      if (accept(".version") || accept(".target") || accept(".address_size")) {
        next();
      } else if (accept(".entry")) {
        parseKernel();
      } else if (accept(".func")) {  // Only a declaration.
        while (!accept(";")) check(next() != "{");
      } else if (token_ == ".global" || token_ == ".const" || token_ == ".shared") {
        parseVariable(moduleSharedBytes_);
      } else {
        check(accept(".visible") || accept(".extern") || accept(".weak"));
      }
    }
    return std::move(program_);
  }

 private:
  struct Symbol {
    uint64_t value;  ///< A register or an address.
    bool isRegister;
  };
  struct Declaration {
    std::string_view name;
    size_t alignment = 1, elementBytes = 0, bytes = 0;

    /// Places it after `used` bytes and returns its offset.
    size_t place(size_t &used) const {
      used = (used + alignment - 1) / alignment * alignment + bytes;
      return used - bytes;
    }
  };

  std::string_view next() {
    const std::string_view taken = token_;
    for (;;) {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
      if (!rest_.starts_with("//")) break;
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    }
    const size_t length = std::ranges::find_if_not(rest_, isWordCharacter) - rest_.begin();
    token_ = rest_.substr(0, std::max<size_t>(length, 1));
    rest_.remove_prefix(token_.size());
    check(!taken.data() || !taken.empty());
    return taken;
  }

  bool accept(std::string_view token) { return token_ == token && !next().empty(); }
  void expect(std::string_view token) { check(accept(token)); }

  std::string statement() const {
    std::string text(statement_, std::strcspn(statement_, ";\n"));
    std::ranges::replace(text, '\t', ' ');
    return text;
  }

  void check(bool understood) const {
    if (!understood) violation(fmt::format("cannot emulate the PTX '{}'", statement()));
  }

  uint64_t number() {
    const bool negative = accept("-");
    const auto value = toNumber(next());
    check(value.has_value());
    return negative ? -*value : *value;
  }

  Extent extent() {
    Extent sizes{1, 1, 1};
    for (int i = 0; i < 3 && (i == 0 || accept(",")); ++i) sizes[i] = number();
    return sizes;
  }

  void declare(std::string_view name, uint64_t value, bool isRegister) {
    scopes_.back()[std::string(name)] = {value, isRegister};
  }
  void declareRegister(std::string_view name) { declare(name, kernel_.registerCount++, true); }

  void declareSpecials() {
    scopes_.emplace_back();
    Register index = kThread;
    for (const char *name : {"tid", "ntid", "ctaid", "nctaid"}) {
      for (char axis : {'x', 'y', 'z'}) declare(fmt::format("%{}.{}", name, axis), index++, true);
    }
    for (const char *name : {"%laneid", "%lanemask_lt", "_"}) declare(name, index++, true);
    declare("WARP_SZ", kLanes, false);
  }

  const Symbol &lookUp(std::string_view name) const {
    const std::string key(name);
    for (size_t depth = scopes_.size();; --depth) {
      check(depth > 0);
      const auto found = scopes_[depth - 1].find(key);
      if (found != scopes_[depth - 1].end()) return found->second;
    }
  }

  Declaration parseDeclaration() {
    Declaration result;
    bool pointer = false;  // Then an alignment is that of what it points to.
    while (token_.starts_with('.')) {
      const std::string_view word = next().substr(1);
      pointer |= word == "ptr";
      if (word == "align") {
        const size_t alignment = number();
        if (!pointer) result.alignment = alignment;
      } else if (const auto type = toType(word)) {
        result.elementBytes = type->bits / 8;
      }
    }
    result.name = next();
    result.alignment = std::max(result.alignment, result.elementBytes);
    result.bytes = result.elementBytes;
    if (accept("[")) {
      result.bytes *= token_ == "]" ? 0 : number();
      expect("]");
    }
    return result;
  }

  void parseVariable(size_t &sharedBytes) {
    const std::string_view space = token_;
    const Declaration variable = parseDeclaration();
    uint64_t address = 0;
    if (space == ".shared") {
      address = variable.bytes == 0 ? kDynamicShared : variable.place(sharedBytes);
    } else if (space == ".local") {
      address = variable.place(kernel_.localBytes);
    } else {
      address = program_.variables.emplace_back(allocate(variable.bytes, device_, false));
      check(address != 0);
      parseInitializer(variable, bytesAt(address));
    }
    declare(variable.name, address, false);
    expect(";");
  }

  void parseInitializer(const Declaration &variable, unsigned char *bytes) {
    std::memset(bytes, 0, variable.bytes);
    if (!accept("=")) return;
    const bool list = accept("{");
    for (size_t at = 0; at == 0 || accept(","); at += variable.elementBytes) {
      check(at < variable.bytes);
      const uint64_t value = number();
      std::memcpy(bytes + at, &value, variable.elementBytes);
    }
    if (list) expect("}");
  }

  void parseKernel() {
    kernel_ = {.name = std::string(next()), .sharedBytes = moduleSharedBytes_};
    constants_.clear();
    labels_.clear();
    branches_.clear();
    scopes_.emplace_back();
    expect("(");
    for (size_t used = 0; !accept(")"); accept(",")) {
      const Declaration parameter = parseDeclaration();
      const size_t offset = parameter.place(used);
      kernel_.parameters.emplace_back(offset, parameter.bytes);
      declare(parameter.name, offset, false);
    }
    while (token_ != "{") {
      statement_ = token_.data();
      const std::string_view directive = next();
      const Extent sizes = extent();
      if (directive == ".maxntid") kernel_.maxThreads = std::min<uint64_t>(volume(sizes), 1024);
      if (directive == ".reqntid") kernel_.requiredBlock = sizes;
    }
    parseBlock();
    scopes_.pop_back();
    kernel_.code.push_back({.flow = Flow::Exit});
    kernel_.text.emplace_back("}");
    for (auto [index, label] : branches_) {
      statement_ = label.data();
      check(labels_.contains(label));
      kernel_.code[index].offset = labels_[label];
    }
    program_.kernels.push_back(std::move(kernel_));
  }

  void parseBlock() {
    expect("{");
    scopes_.emplace_back();
    while (!accept("}")) {
      statement_ = token_.data();
      if (token_ == "{") {
        parseBlock();
      } else if (token_.starts_with(".reg") || token_ == ".param") {
        parseRegisters();  // The arguments of a call are kept in registers too.
      } else if (token_ == ".shared" || token_ == ".local") {
        parseVariable(kernel_.sharedBytes);
      } else if (accept(".pragma")) {
        while (!accept(";")) next();
      } else if (rest_.starts_with(':')) {
        labels_[next()] = kernel_.code.size();
        expect(":");
      } else {
        parseInstruction();
      }
    }
    scopes_.pop_back();
  }

  void parseRegisters() {
    while (token_.starts_with('.')) next();
    for (; !accept(";"); accept(",")) {
      const std::string name(next());
      if (accept("<")) {
        for (uint64_t i = number(); i-- > 0;) declareRegister(name + std::to_string(i));
        expect(">");
      } else {
        declareRegister(name);
      }
    }
  }

  Register constant(uint64_t value) {
    const auto [entry, added] = constants_.try_emplace(value, kernel_.registerCount);
    if (added) kernel_.constants.emplace_back(kernel_.registerCount++, value);
    return entry->second;
  }

  Register value() {
    if (token_ == "-" || toNumber(token_)) return constant(number());
    const Symbol &symbol = lookUp(next());
    return symbol.isRegister ? symbol.value : constant(symbol.value + (accept("+") ? number() : 0));
  }

  void parseOperand(Opcode &op, Instruction &in) {
    auto add = [&] {
      check(in.operandCount < in.operands.size());
      in.operands[in.operandCount++] = value();
    };
    if (accept("[")) {
      add();
      if (accept("+")) in.offset = number();
      expect("]");
    } else if (token_ == "{" || token_ == "(") {
      next();
      op.vectorAt = in.operandCount;
      for (; !accept("}") && !accept(")"); accept(",")) add();
    } else {
      in.operandNegated |= accept("!");
      add();
      if (accept("|")) in.second = value();
    }
  }

  Opcode parseOpcode(Instruction &in) {
    std::string_view word = next();
    Opcode op{word.substr(0, word.find('.'))};
    for (word.remove_prefix(op.name.size()); !word.empty();) {
      const std::string_view part = word.substr(1, word.find('.', 1) - 1);
      word.remove_prefix(part.size() + 1);
      if (const auto type = toType(part)) {
        (in.type.bits == 0 ? in.type : in.sourceType) = *type;
      } else {
        op.modifiers.push_back(part);
      }
    }
    return op;
  }

  void parseInstruction() {
    Instruction in;
    if (accept("@")) {
      in.guardNegated = accept("!");
      in.guard = value();
    }
    Opcode op = parseOpcode(in);
    if (op.name == "bra") branches_.emplace_back(kernel_.code.size(), next());
    if (op.name == "call") check(accept("cudaGraphSetConditional") && accept(","));
    for (; !accept(";"); accept(",")) parseOperand(op, in);
    if (op.name == "st" && op.take("param")) op.name = "mov";

    for (auto decode :
         {decodeControl, decodeMemory, decodeConversion, decodeFloat, decodeInteger}) {
      if (!in.run) in.run = decode(op, in);
    }
    check(in.run && op.modifiers.empty());
    kernel_.code.push_back(in);
    kernel_.text.push_back(statement());
  }

  std::string_view rest_, token_;
  const char *statement_ = "";
  int device_;
  Program program_;
  size_t moduleSharedBytes_ = 0;
  std::vector<std::unordered_map<std::string, Symbol>> scopes_;

  Kernel kernel_;
  std::map<uint64_t, Register> constants_;
  std::map<std::string_view, size_t> labels_;
  std::vector<std::pair<size_t, std::string_view>> branches_;
};

}  // namespace

Program parse(std::string_view text, int device) { return Parser(text, device).parseModule(); }

}  // namespace fleet::standin::ptx
