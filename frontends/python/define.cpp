#include "frontends/python/define.h"

#include <ranges>

namespace fleet::python {
namespace {

std::map<std::string, void (*)(nb::module_ &)> &submodules() {
  static std::map<std::string, void (*)(nb::module_ &)> all;
  return all;
}

}  // namespace

Definitions::Definitions(const char *name, void (*fill)(nb::module_ &)) {
  submodules()[name] = fill;
}

void bindDefinitions(nb::module_ &m) {
  for (const auto &[name, fill] : submodules()) {
    nb::module_ submodule = m.def_submodule(name.c_str());
    fill(submodule);
  }
}

Maybe<int> findWord(std::string_view words, nb::handle word) {
  std::string given;
  if (!nb::try_cast(word, given)) return std::nullopt;
  int place = 0;
  for (const auto known : std::views::split(words, ' ')) {
    if (std::ranges::equal(known, given, {}, {}, tolower)) return place;
    ++place;
  }
  return std::nullopt;
}

Maybe<Size> toSize(nb::handle value) {
  if (nb::isinstance<Size>(value)) return nb::cast<Size>(value);
  if (nb::isinstance<Variable>(value)) {
    const Maybe<SizeList> known = layers::known_sizes(nb::cast<const Variable &>(value));
    return known && known->size() == 1 ? Maybe<Size>(known->front()) : std::nullopt;
  }
  if (nb::hasattr(value, "stands_for")) return nb::cast<Size>(value.attr("stands_for"));
  const Maybe<std::int64_t> number = convert<std::int64_t>(value);
  return number ? Maybe<Size>(*number) : std::nullopt;
}

Maybe<SizeList> toSizes(nb::handle value) {
  if (nb::isinstance<Variable>(value))
    return layers::known_sizes(nb::cast<const Variable &>(value));
  if (PySequence_Check(value.ptr()) == 0) return std::nullopt;
  SizeList sizes;
  for (const nb::handle item : value) {
    const Maybe<Size> size = toSize(item);
    if (!size) return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

Maybe<Tensor> toConstant(nb::handle value) {
  const nb::object array = nb::module_::import_("numpy").attr("asarray")(value);
  const bool isDouble = nb::cast<std::string>(array.attr("dtype").attr("name")) == "float64";
  const Maybe<DType> dtype = isDouble ? DType::Float32 : convert<DType>(array.attr("dtype"));
  return dtype ? Maybe<Tensor>(toTensor(array, *dtype, {}, "a constant")) : std::nullopt;
}

void refuseArgument(const char *function, const char *argument, const std::string &expected,
                    nb::handle given, bool isItem) {
  const nb::str message(nb::module_::import_("fleet._wrong_arguments")
                            .attr("complaint")(function, argument, expected, given, isItem));
  throw nb::type_error(message.c_str());
}

}  // namespace fleet::python
