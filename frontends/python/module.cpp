#include <unistd.h>

#include <atomic>
#include <cstring>
#include <set>

#include "frontends/python/binding.h"

namespace fleet::python {
namespace {

bool isMainThread() { return gettid() == getpid(); }

nb::dlpack::dtype typeFor(DType dtype) {
  if (dtype == DType::Float32) return nb::dtype<float>();
  if (dtype == DType::Float16)
    return {static_cast<std::uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
  if (dtype == DType::UInt8) return nb::dtype<std::uint8_t>();
  if (dtype == DType::Bool) return nb::dtype<bool>();
  return dtype == DType::Int32 ? nb::dtype<std::int32_t>() : nb::dtype<std::int64_t>();
}

std::atomic<bool> isExiting = false;

/// A fork has no thread that holds it.
std::recursive_timed_mutex &turns() {
  static std::recursive_timed_mutex *mutex = [] {
    pthread_atfork(nullptr, nullptr, [] { mutex = new std::recursive_timed_mutex(); });
    return new std::recursive_timed_mutex();
  }();
  return *mutex;
}

/// Python frees the programs of its daemon threads as it exits, so those must not be in a step
/// then. One that is in a longer call, such as a whole pass, is not awaited.
void takeLastTurn() {
  constexpr std::chrono::seconds kPatience{5};
  const nb::gil_scoped_release released;
  isExiting = true;
  std::ignore = turns().try_lock_for(kPatience);
}

/// Once Python has begun to exit, it ends a thread that asks for the GIL by unwinding its stack,
/// which a destructor cannot survive.
void takeGil(PyThreadState *thread) noexcept try { PyEval_RestoreThread(thread); } catch (...) {
  for (;;) pause();
}

void bindErrors(nb::module_ &m) {
  const auto both = [](nb::handle first, nb::handle second) {
    return nb::make_tuple(first, second);
  };
  const nb::exception<Error> error(m, "Error", both(PyExc_ValueError, PyExc_RuntimeError));
  const nb::exception<CompileError> compileError(m, "CompileError", error);
  const nb::exception<DTypeError> dtypeError(m, "DTypeError", both(compileError, PyExc_TypeError));
}

}  // namespace

Where here() {
  static const auto kPackage =
      nb::cast<Path>(nb::module_::import_("fleet").attr("__file__")).replace_filename("").string();
  static std::set<std::string> files;
  nb::object frame = nb::borrow(reinterpret_cast<PyObject *>(PyEval_GetFrame()));
  for (; frame.is_valid() && !frame.is_none(); frame = frame.attr("f_back")) {
    const auto file = nb::cast<Path>(frame.attr("f_code").attr("co_filename")).string();
    if (!file.starts_with(kPackage))
      return {files.insert(file).first->c_str(), nb::cast<std::uint32_t>(frame.attr("f_lineno"))};
  }
  return {"<python>", 0};
}

Array toArray(const Tensor &stored) {
  const Tensor tensor = stored.dtype() == DType::BFloat16 ? stored.to(DType::Float32) : stored;
  const nb::capsule owner(new Tensor(tensor),
                          [](void *own) noexcept { delete static_cast<Tensor *>(own); });
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return {tensor.bytes().data(),  shape.size(), shape.data(), owner, nullptr,
          typeFor(tensor.dtype())};
}

Tensor toTensor(nb::handle value, DType dtype, const Shape &shape, const std::string &name,
                bool isRagged) {
  if (dtype == DType::BFloat16)
    return toTensor(value, DType::Float32, shape, name, isRagged).to(dtype);
  nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu> array;
  const auto hasForm = [&] {
    return shape.empty() || (array.ndim() == shape.size() &&
                             (!isRagged || shape[1] <= static_cast<std::int64_t>(array.shape(1))));
  };
  if (!nb::try_cast(value, array, /*convert=*/false) || array.dtype() != typeFor(dtype) ||
      !hasForm())
    array = nb::cast<decltype(array)>(nb::module_::import_("fleet._arrays")
                                          .attr("as_array")(value, dtype, shape, name, isRagged));
  Tensor tensor(dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()));
  if (array.size() > 0) std::memcpy(tensor.bytes().data(), array.data(), array.nbytes());
  return tensor;
}

std::vector<Fetch> toFetches(const std::vector<Named> &list) {
  std::vector<Fetch> fetches;
  fetches.reserve(list.size());
  for (const Named &item : list)
    std::visit([&](const auto &each) { fetches.emplace_back(each); }, item);
  return fetches;
}

Turn::Turn() : lock_(turns(), std::try_to_lock) {
  if (lock_) return;
  PyThreadState *thread = PyEval_SaveThread();
  lock_.lock();
  takeGil(thread);
}

Released::Released(bool waits) : thread_(PyEval_SaveThread()), turn_(turns(), std::defer_lock) {
  struct sigaction action{};
  if (isMainThread() && sigaction(SIGINT, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
    handler_ = action;
    action.sa_flags |= SA_RESETHAND;
    if (waits) action.sa_handler = SIG_DFL;
    sigaction(SIGINT, &action, nullptr);
  }
  while (isExiting && !isMainThread()) pause();
  if (!waits) turn_.lock();
}

Released::~Released() {
  if (handler_) sigaction(SIGINT, &*handler_, nullptr);
  turn_ = {};
  takeGil(thread_);
}

void checkSignals() {
  if (!isMainThread()) return;
  const nb::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace fleet::python

NB_MODULE(_core, m) {
  namespace python = fleet::python;
  nanobind::set_leak_warnings(false);
  m.attr("version") = FLEET_VERSION;
  nanobind::module_::import_("atexit").attr("register")(
      nanobind::cpp_function(python::takeLastTurn));
  python::bindErrors(m);
  python::bindPrograms(m);
  python::bindExecutors(m);
  python::bindLoop(m);
  python::bindOptimizers(m.def_submodule("optimizers"));
  python::bindLayers(m.def_submodule("layers"));
  python::bindDefinitions(m);
  python::bindStrategies(m.def_submodule("strategies"));
  python::bindJob(m.def_submodule("job"));
  python::bindApplications(m.def_submodule("applications"));
}
