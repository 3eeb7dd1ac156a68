#include "frontends/paddle/fixed_variables.h"

#include <cmath>

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/DataExtractor.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet::paddle {
namespace {

/// Each variable's `stop_gradient`, from a pickle of protocol 2 that holds
/// `{name: {"stop_gradient": bool, ...}}`. Nothing in it is run.
std::map<std::string, bool> readStopGradients(const std::filesystem::path &file) {
  const std::string bytes = readFile(file);
  llvm::DataExtractor data(bytes, /*IsLittleEndian=*/true, /*AddressSize=*/0);
  llvm::DataExtractor::Cursor at(0);
  std::map<std::string, bool> stops;
  std::map<std::uint32_t, llvm::StringRef> memo;
  llvm::StringRef text;      // The last string that was read.
  llvm::StringRef variable;  // The key of the dictionary that is being read.
  for (bool isKnown = true; isKnown && at;) {
    switch (const std::uint8_t opcode = data.getU8(at)) {
      case '.':  // STOP
        llvm::cantFail(at.takeError());
        return stops;
      case 0x80:  // PROTO
        data.skip(at, 1);
        break;
      case 'X':  // BINUNICODE
        text = data.getBytes(at, data.getU32(at));
        break;
      case 'q':  // BINPUT
      case 'r':  // LONG_BINPUT
        memo[data.getUnsigned(at, opcode == 'q' ? 1 : 4)] = text;
        break;
      case 'h':  // BINGET
      case 'j':  // LONG_BINGET
        text = memo[data.getUnsigned(at, opcode == 'h' ? 1 : 4)];
        break;
      case '}':  // EMPTY_DICT
        variable = text;
        break;
      case 0x88:  // NEWTRUE
      case 0x89:  // NEWFALSE
        if (text == "stop_gradient") stops[variable.str()] = opcode == 0x88;
        break;
      default:  // MARK, SETITEM and SETITEMS only group what has been read.
        isKnown = llvm::StringRef("(su").contains(static_cast<char>(opcode));
    }
  }
  llvm::consumeError(at.takeError());
  fail("{} is truncated, or is not the list of variables that paddle.jit.save writes",
       file.string());
}

/// Whether a name is one that Paddle gives to tensors that are not parameters, such as a layer's
/// buffers.
bool hasNameOfTensor(llvm::StringRef name) {
  return llvm::any_of(
      std::array{"eager_tmp_", "generated_tensor_", "generated_var_", "global_var_"},
      [&](llvm::StringRef stem) { return name.ltrim('_').starts_with(stem); });
}

/// A table of positions has the sine and the cosine of each angle in a row, so the squares there
/// add up to half its width. A row for padding holds zeros.
bool holdsSinusoids(const Tensor &table) {
  constexpr std::int64_t kLeastWidth = 4;
  constexpr double kTolerance = 1e-4;
  if (table.dtype() != DType::Float32 || table.shape().size() < 2) return false;
  const std::int64_t width = table.shape().back();
  if (width < kLeastWidth) return false;
  const double pairs = std::floor(static_cast<double>(width) / 2);
  int waves = 0;
  for (std::span<const float> rest = table.values<float>(); !rest.empty();
       rest = rest.subspan(width)) {
    double squares = 0;
    for (const double value : rest.first(width)) {
      if (std::abs(value) > 1) return false;
      squares += value * value;
    }
    if (squares == 0) continue;
    if (!std::isless(std::abs(squares / pairs - 1), kTolerance)) return false;
    ++waves;
  }
  return waves > 1;
}

}  // namespace

std::set<std::string> findFixedVariables(const std::filesystem::path &program,
                                         const std::map<std::string, Tensor> &weights,
                                         std::map<std::string, bool> stops) {
  const auto info = std::filesystem::path(program).replace_extension(".pdiparams.info");
  if (std::filesystem::exists(info)) stops = readStopGradients(info);
  std::set<std::string> fixed;
  for (const auto &[name, values] : weights) {
    const auto stated = stops.find(name);
    if (stated != stops.end() ? stated->second : hasNameOfTensor(name) || holdsSinusoids(values))
      fixed.insert(name);
  }
  return fixed;
}

}  // namespace fleet::paddle
