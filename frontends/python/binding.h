#pragma once

// What the parts of the module share: conversions, the caller's line, and the GIL.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <csignal>
#include <mutex>

#include "fleet/fleet.h"

namespace fleet::python {

namespace nb = nanobind;
using namespace nb::literals;  // NOLINT(google-build-using-namespace)

template <typename T>
using Maybe = std::optional<T>;
using Path = std::filesystem::path;
using Array = nb::ndarray<nb::numpy>;
using Feeds = nb::typed<nb::dict, nb::str, nb::any>;
using Named = std::variant<Variable, std::string>;

/// The innermost line of Python outside this package.
[[nodiscard]] Where here();

/// Returns a NumPy array that shares the elements of `stored`. NumPy has no bfloat16, so that is
/// copied as float32.
[[nodiscard]] Array toArray(const Tensor &stored);
/// Copies anything that NumPy can read as `dtype` without changing its kind. `shape` is the
/// variable's shape. With `isRagged`, short lists of ids are padded to its width.
[[nodiscard]] Tensor toTensor(nb::handle value, DType dtype, const Shape &shape,
                              const std::string &name, bool isRagged = false);
[[nodiscard]] Feed toFeed(const nb::dict &feed, const Program &program);
/// Throws if `startup` is given and does not initialise the loss's program. An optimizer's state
/// goes to the startup program that has the parameters.
void requireStartupOf(const Variable &loss, const Maybe<Program> &startup);
[[nodiscard]] std::vector<Fetch> toFetches(const std::vector<Named> &list);

/// Holds the lock under which calls run or change programs, one call at a time. Python's other
/// threads run while a call waits for the lock.
class Turn {
 public:
  Turn();

 private:
  std::unique_lock<std::recursive_timed_mutex> lock_;
};

/// Lets Python's other threads run during a call. A first Ctrl-C is raised when the call ends or
/// calls back, and a second Ctrl-C ends the process. The call also holds the lock that a Turn
/// holds.
class Released {
 public:
  Released() : Released(/*waits=*/false) {}
  ~Released();
  Released(const Released &) = delete;
  Released &operator=(const Released &) = delete;

 protected:
  explicit Released(bool waits);

 private:
  PyThreadState *thread_;
  std::unique_lock<std::recursive_timed_mutex> turn_;
  Maybe<struct sigaction> handler_;
};

/// A Released for a call that only waits for other processes. It takes no lock, and Ctrl-C ends the
/// process at once.
struct Waiting : Released {
  Waiting() : Released(/*waits=*/true) {}
};

/// While a Released lives, throws KeyboardInterrupt if there has been a Ctrl-C.
void checkSignals();

/// Runs `load`, which may load an optimizer's state, under a Released, and then tells the learning
/// rate schedulers.
void loading(const std::function<void()> &load);

void bindPrograms(nb::module_ &m);
void bindExecutors(nb::module_ &m);
void bindLoop(nb::module_ &m);
void bindLayers(nb::module_ m);
/// Makes a submodule of each file in definitions/.
void bindDefinitions(nb::module_ &m);
void bindOptimizers(nb::module_ m);
void bindStrategies(nb::module_ m);
void bindJob(nb::module_ m);
void bindApplications(nb::module_ m);

/// Converts a strategy of either of Paddle's kinds. None gives the default strategy.
[[nodiscard]] DistributedStrategy toStrategy(nb::handle strategy);

}  // namespace fleet::python

namespace nanobind::detail {

/// Converts a DType from a name such as "float32", or from one of NumPy's types.
template <>
struct type_caster<fleet::DType> {
  NB_TYPE_CASTER(fleet::DType, io_name("numpy.typing.DTypeLike", "str"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list * /*cleanup*/) noexcept try {
    using enum fleet::DType;
    // NumPy has no bfloat16.
    const bool isBfloat = isinstance<str>(source) && source.equal(str("bfloat16"));
    const str name(isBfloat ? borrow(source) : module_::import_("numpy").attr("dtype")(source));
    return std::ranges::any_of(
        std::array{Float32, Int32, Int64, Bool, BFloat16, Float16, UInt8},
        [&](fleet::DType each) { return to_string(value = each) == name.c_str(); });
  } catch (const std::exception &) {
    return false;
  }

  static handle from_cpp(fleet::DType dtype, rv_policy /*policy*/,
                         cleanup_list * /*cleanup*/) noexcept {
    const std::string_view name = to_string(dtype);
    return PyUnicode_FromStringAndSize(name.data(), static_cast<Py_ssize_t>(name.size()));
  }
};

}  // namespace nanobind::detail
