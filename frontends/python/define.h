#pragma once

// Makes Python functions of layers, which refuse a wrong argument in the user's terms.
//
//   define(m, "softshrink", layers::softshrink, {"x", "threshold"});

#include "fleet/tensor_layers.h"
#include "frontends/python/binding.h"

namespace fleet::python {

/// The words by which Python chooses the enumerators of `Enum`, in their order. Specialize it as
/// below to pass such an argument.
template <typename Enum>
constexpr std::string_view kWords;
template <>
inline constexpr std::string_view kWords<layers::Bounds> = "check wrap skip";
template <>
inline constexpr std::string_view kWords<layers::Combine> = "assign add max min";
template <>
inline constexpr std::string_view kWords<layers::Cumulation> = "sum product max logsumexp";
template <>
inline constexpr std::string_view kWords<layers::PoolType> = "max avg";

/// The place of `word` among `words`, in either case. Empty if it is none of them.
[[nodiscard]] Maybe<int> findWord(std::string_view words, nb::handle word);
/// An int, a Size, or a Variable with one element that the compiler knows.
[[nodiscard]] Maybe<Size> toSize(nb::handle value);
/// A list of those, or a Variable whose elements the compiler knows.
[[nodiscard]] Maybe<SizeList> toSizes(nb::handle value);
/// Anything that NumPy reads as an array. Doubles become float32.
[[nodiscard]] Maybe<Tensor> toConstant(nb::handle value);

/// Raises a TypeError that names the user's line, the function and the argument. With `isItem`,
/// `given` is an item of the argument.
[[noreturn]] void refuseArgument(const char *function, const char *argument,
                                 const std::string &expected, nb::handle given,
                                 bool isItem = false);

/// An argument that Python has given for a `T`, and that is not converted yet.
template <typename T>
struct Given {
  nb::handle object;
};

template <typename T>
concept Listed = std::same_as<T, std::vector<typename T::value_type>>;
template <typename T>
concept Optional = std::same_as<T, Maybe<typename T::value_type>>;

/// What a user must give for a `T`.
template <typename T>
std::string expectation() {
  if constexpr (std::same_as<T, Variable>) {
    return "a Variable";
  } else if constexpr (std::same_as<T, Operand>) {
    return "a Variable or a number";
  } else if constexpr (std::same_as<T, Named>) {
    return "a Variable or a name";
  } else if constexpr (std::same_as<T, Path>) {
    return "a path";
  } else if constexpr (std::same_as<T, Program>) {
    return "a Program";
  } else if constexpr (std::same_as<T, Size>) {
    return "an integer, or a size that is computed from shapes";
  } else if constexpr (std::same_as<T, DType>) {
    return "float32, bfloat16, float16, int32, int64, uint8 or bool";
  } else if constexpr (std::same_as<T, Tensor>) {
    return "an array of numbers";
  } else if constexpr (std::same_as<T, std::string>) {
    return "a string";
  } else if constexpr (std::is_enum_v<T>) {
    return "one of the words: " + std::string(kWords<T>);
  } else if constexpr (std::is_arithmetic_v<T>) {
    return std::same_as<T, bool> ? "a bool" : std::is_integral_v<T> ? "an integer" : "a number";
  } else if constexpr (Listed<T>) {
    return "a list in which each item is " + expectation<typename T::value_type>();
  } else if constexpr (Optional<T>) {
    return "None or " + expectation<typename T::value_type>();
  } else {
    return "of another type";
  }
}

/// Empty if `value` is no `T`.
template <typename T>
Maybe<T> convert(nb::handle value) {
  if constexpr (std::same_as<T, Operand>) {
    if (nb::isinstance<Variable>(value)) return Operand(nb::cast<Variable>(value), here());
    const Maybe<double> number = convert<double>(value);
    return number ? Maybe<T>(Operand(*number, here())) : std::nullopt;
  } else if constexpr (std::same_as<T, Size>) {
    return toSize(value);
  } else if constexpr (std::same_as<T, SizeList>) {
    return toSizes(value);
  } else if constexpr (std::same_as<T, Tensor>) {
    return toConstant(value);
  } else if constexpr (std::is_enum_v<T> && !std::same_as<T, DType>) {
    const Maybe<int> place = findWord(kWords<T>, value);
    return place ? Maybe<T>(static_cast<T>(*place)) : std::nullopt;
  } else if constexpr (Optional<T>) {
    if (value.is_none()) return Maybe<T>(std::in_place);
    T inner = convert<typename T::value_type>(value);
    return inner ? Maybe<T>(std::in_place, std::move(inner)) : std::nullopt;
  } else if constexpr (std::same_as<T, bool>) {
    // Scripts also give 0, 1 and NumPy's booleans.
    const Maybe<double> number = convert<double>(value);
    return number && (*number == 0 || *number == 1) ? Maybe<T>(*number == 1) : std::nullopt;
  } else {
    Maybe<T> result;
    // A Variable is no sequence, although it can be indexed.
    const bool isMistaken = Listed<T> && nb::isinstance<Variable>(value);
    return !isMistaken && nb::try_cast(value, result) ? result : std::nullopt;
  }
}

/// If `T` and `value` are lists, refuses the first item that is wrong.
template <typename T>
void checkItems(const char *function, const char *argument, nb::handle value) {
  if constexpr (Optional<T>) {
    checkItems<typename T::value_type>(function, argument, value);
  } else if constexpr (Listed<T>) {
    using Item = typename T::value_type;
    if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) return;
    for (const nb::handle item : value) {
      if (!convert<Item>(item))
        refuseArgument(function, argument, expectation<Item>(), item, /*isItem=*/true);
    }
  }
}

template <typename T>
T convertOrRefuse(const char *function, const char *argument, nb::handle value) {
  Maybe<T> result = convert<T>(value);
  if (result) return *std::move(result);
  checkItems<T>(function, argument, value);
  refuseArgument(function, argument, expectation<T>(), value);
}

/// Defines the Python function `title`, whose arguments are given by position. `layer` is a
/// function, or a lambda with a `+` before it. Its arguments have these `names`, and may be
/// followed by a Where, which is the user's line. If it returns a Variable, the Python function has
/// one more argument, `name`, for that result.
template <typename Result, typename... Args, std::size_t kCount>
void define(nb::module_ &m, const char *title, Result (*layer)(Args...),
            const char *const (&names)[kCount]) {  // NOLINT(*-avoid-c-arrays): it counts the list.
  static_assert(kCount + (std::same_as<Args, Where> + ...) == sizeof...(Args));
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    using All = std::tuple<std::remove_cvref_t<Args>...>;
    const auto call = [title, layer, own = std::to_array(names)](
                          Given<std::tuple_element_t<kIndex, All>>... given) -> Result {
      // Braces convert the arguments in their order.
      std::tuple<std::tuple_element_t<kIndex, All>...> values{
          convertOrRefuse<std::tuple_element_t<kIndex, All>>(title, own[kIndex], given.object)...};
      if constexpr (kCount == sizeof...(Args)) {
        return layer(std::move(std::get<kIndex>(values))...);
      } else {
        return layer(std::move(std::get<kIndex>(values))..., here());
      }
    };
    if constexpr (std::same_as<Result, Variable>) {
      const auto named = [title, call](Given<std::tuple_element_t<kIndex, All>>... given,
                                       Given<Maybe<std::string>> name) {
        const auto text = convertOrRefuse<Maybe<std::string>>(title, "name", name.object);
        const Variable result = call(given...);
        return text ? layers::named(result, unique_name::generate(*text + ".tmp"), here()) : result;
      };
      m.def(title, named, nb::arg(names[kIndex]).none()..., "name"_a = nb::none(),
            nb::call_guard<Turn>());
    } else {
      m.def(title, call, nb::arg(names[kIndex]).none()..., nb::call_guard<Turn>());
    }
  }(std::make_index_sequence<kCount>());
}

/// A constant of this type makes the submodule `fleet._core.NAME`, which `fill` defines.
struct Definitions {
  Definitions(const char *name, void (*fill)(nb::module_ &));
};

}  // namespace fleet::python

namespace nanobind::detail {

/// Takes any object. In the stubs, Variables, flags and strings keep their types.
template <typename T>
struct type_caster<fleet::python::Given<T>> {
  using Shown = std::conditional_t<std::same_as<T, fleet::Variable> || std::same_as<T, bool> ||
                                       std::same_as<T, std::string>,
                                   T, any>;
  NB_TYPE_CASTER(fleet::python::Given<T>, make_caster<Shown>::Name)

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list * /*cleanup*/) noexcept {
    value.object = source;
    return true;
  }
};

}  // namespace nanobind::detail
