#include "frontends/paddle/files/model_files.h"

#include <fmt/ranges.h>

#include <cstring>
#include <fstream>

#include "frontends/paddle/files/blocks.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet::paddle {
namespace {

namespace fs = std::filesystem;

enum Number : std::uint8_t {
  Bool,
  Int16,
  Int32,
  Int64,
  Half,
  Float,
  Double,
  LodTensor,
  LodTensorArray = 13,
  Uint8 = 20,
  Int8
};

/// Takes tensors from the start of a file.
class TensorFile {
 public:
  explicit TensorFile(const fs::path &path) : path_(path), bytes_(readFile(path)), rest_(bytes_) {}

  /// Returns nothing for a tensor with no elements, such as the dropout state of Paddle 3's `rnn`.
  std::optional<Tensor> next(const VarDesc &var) {
    name_ = var.name();
    expectVersion();
    for (auto levels = number<std::uint64_t>(); levels > 0; --levels) take(number<std::uint64_t>());
    expectVersion();
    TensorDesc saved;
    if (!saved.ParseFromString(std::string(take(number<std::uint32_t>()))))
      fail("{} is damaged at parameter '{}'", path_, name_);
    const Shape shape(saved.dims().begin(), saved.dims().end());
    const int type = var.type().lod_tensor().tensor().data_type();
    if (shape != declaredShape(var))
      fail("{} does not belong to the program: it has {} where '{}' is {}", path_, to_string(shape),
           name_, to_string(declaredShape(var)));
    if (std::ranges::count(shape, 0) > 0) return std::nullopt;
    if (saved.data_type() != type)
      fail("{} does not belong to the program: it has another type of element for '{}'", path_,
           name_);
    switch (type) {
      case Bool:
        return elements<std::uint8_t, bool>(shape);
      case Int16:
        return elements<std::int16_t, std::int64_t>(shape);
      case Int32:
        return elements<std::int32_t, std::int64_t>(shape);
      case Int64:
        return elements<std::int64_t, std::int64_t>(shape);
      case Half:
        return elements<_Float16, float>(shape);
      case Float:
        return elements<float, float>(shape);
      case Double:
        return elements<double, float>(shape);
      case Uint8:
        return elements<std::uint8_t, std::int64_t>(shape);
      case Int8:
        return elements<std::int8_t, std::int64_t>(shape);
      default:
        fail("{} has '{}' in Paddle's type {}, which Fleet lacks", path_, name_, type);
    }
  }

  void expectEnd() const {
    if (!rest_.empty())
      fail("{} does not belong to the program: it has {} bytes after the last parameter", path_,
           rest_.size());
  }

 private:
  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) fail("{} is truncated: it ends within parameter '{}'", path_, name_);
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  template <typename T>
  T number() {
    T value{};
    const std::string_view bytes = take(sizeof(T));
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  void expectVersion() {
    if (number<std::uint32_t>() != 0)
      fail("{} does not have one of Paddle's tensors for parameter '{}'", path_, name_);
  }

  template <typename Saved, typename Own>
  Tensor elements(const Shape &shape) {
    std::uint64_t bytes = sizeof(Saved);
    for (const std::int64_t size : shape) {
      if (size < 1) fail("{} has '{}' with shape {}", path_, name_, to_string(shape));
      if (__builtin_mul_overflow(bytes, size, &bytes) || bytes > rest_.size())
        take(rest_.size() + 1);
    }
    Tensor tensor(dtype_of<Own>(), shape);
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): these bytes are numbers.
    for (Own &element : tensor.values<Own>()) element = static_cast<Own>(number<Saved>());
    return tensor;
  }

  std::string path_, bytes_, name_;
  std::string_view rest_;
};

/// `jit.save` wraps some numbers as Scalars. This makes them plain, unless one is complex.
void unwrapScalars(OpDesc::Attribute &attribute) {
  const OpDesc::Scalar &one = attribute.scalar();
  if (one.has_complex() || std::ranges::any_of(attribute.scalars(), &OpDesc::Scalar::has_complex))
    return;
  if (one.has_b()) attribute.set_b(one.b());
  if (one.has_l()) attribute.set_l(one.l());
  if (one.has_d()) attribute.set_d(one.d());
  for (const OpDesc::Scalar &each : attribute.scalars()) {
    if (each.has_b()) attribute.add_bools(each.b());
    if (each.has_l()) attribute.add_longs(each.l());
    if (each.has_d()) attribute.add_doubles(each.d());
  }
  attribute.clear_scalar();
  attribute.clear_scalars();
}

/// A model's folder may also hold settings as JSON.
bool isJsonProgram(const fs::path &file) {
  if (file.extension() != ".json" || !fs::is_regular_file(file)) return false;
  std::string start(32, ' ');
  std::ifstream(file).read(start.data(), std::ssize(start));
  return start.find("\"base_code\"") != std::string::npos ||
         fs::exists(fs::path(file).replace_extension(".pdiparams"));
}

}  // namespace

std::optional<fs::path> findProgram(const fs::path &path) {
  if (fs::is_regular_file(path)) return path;
  for (const fs::path &file : {fs::path(path) += ".pdmodel", path / "__model__"}) {
    if (fs::is_regular_file(file)) return file;
  }
  if (fs::path file = fs::path(path) += ".json"; isJsonProgram(file)) return file;
  std::vector<std::string> found;
  std::error_code absent;
  for (const fs::directory_entry &entry : fs::directory_iterator(path, absent)) {
    // A model that is saved in both forms counts once.
    const fs::path older = fs::path(entry.path()).replace_extension(".pdmodel");
    if (entry.path() == older || (isJsonProgram(entry.path()) && !fs::exists(older)))
      found.push_back(entry.path());
  }
  std::ranges::sort(found);
  if (found.size() > 1)
    fail("{} has several models; name one of {}", path.string(), fmt::join(found, ", "));
  return found.empty() ? std::nullopt : std::optional(fs::path(found[0]));
}

ProgramDesc readProgram(const fs::path &file) {
  ProgramDesc program;
  if (!program.ParseFromString(readFile(file)) || program.blocks().empty())
    fail("{} is truncated, or is not the __model__ or .pdmodel of Paddle 1 or 2", file.string());
  const auto isFetch = [](const OpDesc &op) { return op.type() == "fetch"; };
  if (std::ranges::none_of(program.blocks(0).ops(), isFetch))
    fail("{} has no fetch op; save it with Paddle's save_inference_model", file.string());
  for (BlockDesc &block : *program.mutable_blocks()) {
    for (OpDesc &op : *block.mutable_ops())
      std::ranges::for_each(*op.mutable_attrs(), unwrapScalars);
  }
  numberOps(program, file.string());
  if (program.blocks_size() > 1) dropUnneeded(program);
  return program;
}

std::optional<DType> dtypeOfNumber(std::int64_t number) {
  if (number == Bool) return DType::Bool;
  if (number >= Half && number <= Double) return DType::Float32;
  if ((number >= Int16 && number <= Int64) || number == Uint8 || number == Int8)
    return DType::Int64;
  return std::nullopt;
}

Shape declaredShape(const VarDesc &var) {
  const auto &dims = var.type().lod_tensor().tensor().dims();
  return {dims.begin(), dims.end()};
}

bool isParameter(const VarDesc &var) { return var.persistable() && var.type().kind() == LodTensor; }

bool isTensorArray(const VarDesc &var) { return var.type().kind() == LodTensorArray; }

std::optional<fs::path> combinedFileOf(const fs::path &program) {
  if (program.extension() == ".pdmodel" || program.extension() == ".json")
    return fs::path(program).replace_extension(".pdiparams");
  const fs::path file = program.parent_path() / "__params__";
  return fs::exists(file) ? std::optional(file) : std::nullopt;
}

std::map<std::string, Tensor> readParameters(const BlockDesc &block, const fs::path &program,
                                             const std::optional<fs::path> &combined) {
  std::map<std::string, const VarDesc *> declared;
  for (const VarDesc &var : block.vars()) {
    if (isParameter(var)) declared[var.name()] = &var;
  }
  std::map<std::string, Tensor> values;
  const auto take = [&](TensorFile &file, const VarDesc &var) {
    if (std::optional<Tensor> tensor = file.next(var)) values[var.name()] = std::move(*tensor);
  };
  if (combined) {
    TensorFile file(*combined);
    for (const auto &[name, var] : declared) take(file, *var);
    file.expectEnd();
    return values;
  }
  for (const auto &[name, var] : declared) {
    const fs::path own = name;
    if (own.is_absolute() || std::ranges::count(own, "..") > 0)
      fail("{} has a parameter '{}', whose file would lie outside its folder", program.string(),
           name);
    const fs::path path = program.parent_path() / own;
    std::error_code unusable;
    if (!fs::is_regular_file(path, unusable))
      fail("parameter '{}' is missing: there is no file {}", name, path.string());
    TensorFile file(path);
    take(file, *var);
    file.expectEnd();
  }
  return values;
}

}  // namespace fleet::paddle
