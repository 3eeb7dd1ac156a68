// Running programs: scopes, places, data sets and executors, and models that come and go.

#include "frontends/python/define.h"
#include "runtime/base/fail.h"

namespace fleet::python {
namespace {

/// A variable of a scope. Paddle has a variable and its tensor; this is both.
struct Stored {
  Scope scope;
  std::string name;

  Tensor &tensor() {
    Tensor *found = scope.find_var(name);
    if (found == nullptr) fail("the variable '{}' has no value in this scope", name);
    return *found;
  }

  void set(nb::handle array) {
    if (scope.find_var(name) == nullptr) return create(array);
    Tensor &own = tensor();
    const Tensor values = toTensor(array, own.dtype(), {}, name);
    // Paddle's scalars have shape [1].
    if (values.numel() != 1 || own.numel() != 1) return own.set(values);
    const Tensor scalar(own.dtype(), own.shape());
    std::ranges::copy(values.bytes(), scalar.bytes().begin());
    own.set(scalar);
  }

  void create(nb::handle array) {
    if (scope.find_table(name) != nullptr) fail("'{}' is a table; see find_table()", name);
    const auto values = convertOrRefuse<Tensor>("set", "array", array);
    scope.var(name, values.dtype(), values.shape()).set(values);
  }
};

struct ScopeTable {
  Scope scope;
  std::string name;

  Table &table() { return *scope.find_table(name); }
};

/// Python's CompiledProgram also keeps its program, which gives the types of the feeds.
struct Compiled {
  Program program;
  CompiledProgram compiled{program};
};

using Place = std::variant<CPUPlace, CUDAPlace>;
using Names = std::variant<Named, std::vector<Named>>;

std::vector<Fetch> fetchesOf(const Names &names) {
  return toFetches(names.index() == 0 ? std::vector{std::get<0>(names)} : std::get<1>(names));
}

void bindScopes(nb::module_ &m) {
  nb::class_<CPUPlace>(m, "CPUPlace").def(nb::init<int>(), "threads"_a = 0);
  nb::class_<CUDAPlace>(m, "CUDAPlace").def(nb::init<Maybe<int>>(), "device"_a = nb::none());
  nb::class_<Stored>(m, "ScopeVariable")
      .def("get_tensor", [](const Stored &self) { return self; })
      .def("shape", [](Stored &self) { return self.tensor().shape(); })
      .def("_get_dims", [](Stored &self) { return self.tensor().shape(); })
      .def("_dtype", [](Stored &self) { return self.tensor().dtype(); })
      .def("_is_initialized",
           [](Stored &self) { return self.scope.find_var(self.name) != nullptr; })
      .def(
          "set",
          [](Stored &self, nb::handle array, const Maybe<Place> & /*place*/) { self.set(array); },
          "array"_a, "place"_a = nb::none(),
          "Each place that uses the variable gets the values at its next step.")
      .def("__array__", [](Stored &self, const nb::args &, const nb::kwargs &) {
        return toArray(self.tensor().clone());
      });
  nb::class_<ScopeTable>(m, "Table")
      .def("ids", [](ScopeTable &self) { return self.table().ids(); })
      .def(
          "get", [](ScopeTable &self, const Shape &ids) { return toArray(self.table().get(ids)); },
          "ids"_a)
      .def(
          "set",
          [](ScopeTable &self, const Shape &ids, nb::handle rows) {
            self.table().set(ids, toTensor(rows, DType::Float32, {}, self.name));
          },
          "ids"_a, "rows"_a);
  nb::class_<Scope>(m, "Scope")
      .def(nb::init<>())
      .def(
          "find_var",
          [](Scope &self, const std::string &name) {
            return self.find_var(name) != nullptr ? Maybe<Stored>({self, name}) : std::nullopt;
          },
          "name"_a)
      .def(
          "var", [](const Scope &self, const std::string &name) { return Stored{self, name}; },
          "name"_a, "A variable that the scope lacks comes to exist when it is set.")
      .def(
          "__eq__", [](const Scope &self, const Scope &other) { return self == other; },
          nb::is_operator())
      .def(
          "find_table",
          [](Scope &self, const std::string &name) {
            return self.find_table(name) != nullptr ? Maybe<ScopeTable>({self, name})
                                                    : std::nullopt;
          },
          "name"_a)
      .def("local_var_names", &Scope::var_names);
  m.def("global_scope", [] {
     return global_scope();
   }).def("get_cuda_device_count", get_cuda_device_count);
}

void bindDatasets(nb::module_ &m) {
  nb::enum_<TextFormat>(m, "TextFormat")
      .value("MultiSlot", TextFormat::MultiSlot)
      .value("SlotValue", TextFormat::SlotValue)
      .value("Criteo", TextFormat::Criteo)
      .value("Values", TextFormat::Values);
  nb::class_<DatasetBase>(m, "DatasetBase")
      .def(
          "init",
          [](DatasetBase &self, std::int64_t batch, int threads,
             const std::vector<Variable> &inputs, const std::string &command) {
            self.set_batch_size(batch);
            self.set_thread(threads);
            if (!inputs.empty()) self.set_use_var(inputs);
            self.set_pipe_command(command);
          },
          "batch_size"_a = 1, "thread_num"_a = 1, "use_var"_a = nb::tuple(),
          "pipe_command"_a = "cat")
      .def("set_use_var", &DatasetBase::set_use_var, "var_list"_a)
      .def("set_filelist", &DatasetBase::set_filelist, "filelist"_a)
      .def("set_batch_size", &DatasetBase::set_batch_size, "batch_size"_a)
      .def("set_thread", &DatasetBase::set_thread, "thread_num"_a)
      .def("set_pipe_command", &DatasetBase::set_pipe_command, "pipe_command"_a)
      .def("set_format", &DatasetBase::set_format, "format"_a, "hash_size"_a = 0)
      .def("set_columns", &DatasetBase::set_columns, "columns"_a)
      .def("set_optional_slots", &DatasetBase::set_optional_slots, "names"_a)
      .def("set_shared_files", &DatasetBase::set_shared_files, "allowed"_a)
      .def("set_max_bad_lines", &DatasetBase::set_max_bad_lines, "limit"_a)
      .def("get_bad_lines", &DatasetBase::get_bad_lines);
  nb::class_<QueueDataset, DatasetBase>(m, "QueueDataset").def(nb::init<>());
  nb::class_<InMemoryDataset, DatasetBase>(m, "InMemoryDataset")
      .def(nb::init<>())
      .def("load_into_memory", &InMemoryDataset::load_into_memory, nb::call_guard<Waiting>())
      .def("release_memory", &InMemoryDataset::release_memory)
      .def("get_memory_data_size", &InMemoryDataset::get_memory_data_size)
      .def("local_shuffle", &InMemoryDataset::local_shuffle, "seed"_a = nb::none(),
           nb::call_guard<Released>())
      .def(
          "global_shuffle",
          [](InMemoryDataset &self, nb::handle /*fleet*/, Maybe<std::uint64_t> seed) {
            const Waiting waiting;
            self.global_shuffle(seed);
          },
          "fleet"_a = nb::none(), nb::kw_only(), "seed"_a = nb::none(),
          "A process is in one job, so `fleet` may be left out.");
}

std::vector<Array> run(Executor &executor, const Maybe<std::variant<Program, Compiled>> &given,
                       const Maybe<Feeds> &feed, const Maybe<Names> &fetchList) {
  const auto program = given.value_or(default_main_program());
  const auto *compiled = std::get_if<Compiled>(&program);
  const Program &source = compiled != nullptr ? compiled->program : std::get<Program>(program);
  const Feed tensors = feed ? toFeed(*feed, source) : Feed();
  const std::vector<Fetch> fetches = fetchList ? fetchesOf(*fetchList) : std::vector<Fetch>();
  std::vector<Tensor> results;
  {
    const Released released;
    results = compiled != nullptr ? executor.run(compiled->compiled, tensors, fetches)
                                  : executor.run(source, tensors, fetches);
  }
  std::vector<Array> arrays;
  arrays.reserve(results.size());
  for (const Tensor &result : results) arrays.push_back(toArray(result));
  return arrays;
}

void bindPass(nb::class_<Executor> &type, const char *name,
              decltype(&Executor::train_from_dataset) pass) {
  type.def(
      name,
      [pass](Executor &self, const Maybe<Program> &program, const DatasetBase *dataset, int thread,
             bool debug, const Maybe<std::vector<Named>> &fetches,
             const Maybe<std::vector<std::string>> &titles, int period, TrainingLoop *loop,
             const DatasetBase *tests) {
        if (dataset == nullptr) throw Error("a pass needs a dataset");
        const PassOptions options{thread,
                                  debug,
                                  toFetches(fetches.value_or(std::vector<Named>())),
                                  titles.value_or(std::vector<std::string>()),
                                  period,
                                  [](const std::vector<Tensor> &) { checkSignals(); },
                                  loop,
                                  tests};
        const Released released;
        return (self.*pass)(program.value_or(default_main_program()), *dataset, options);
      },
      "program"_a = nb::none(), "dataset"_a = nb::none(), nb::kw_only(), "thread"_a = 0,
      "debug"_a = false, "fetch_list"_a = nb::none(), "fetch_info"_a = nb::none(),
      "print_period"_a = 100, "loop"_a = nb::none(), "test_dataset"_a = nb::none());
}

void bindModels(nb::module_ &m) {
  nb::class_<PaddleModel>(m, "PaddleModel")
      .def_ro("inputs", &PaddleModel::inputs)
      .def_ro("outputs", &PaddleModel::outputs);
  m.def(
      "import_paddle",
      [](const Path &path, const std::map<std::string, Shape> &shapes,
         Maybe<std::int64_t> maxLength, const Maybe<Path> &params, bool fresh) {
        return import_paddle(path, {shapes, maxLength, params.value_or(""), fresh});
      },
      "path"_a, "input_shapes"_a = nb::dict(), "max_length"_a = nb::none(),
      "params_path"_a = nb::none(), "from_scratch"_a = false, nb::call_guard<Turn>());
  m.def(
      "export_onnx",
      [](const Path &file, const Names &feed, const Names &fetch, const Maybe<Program> &program,
         const Maybe<Scope> &scope, bool external) {
        export_onnx(
            file, fetchesOf(feed), fetchesOf(fetch),
            {program.value_or(default_main_program()), scope.value_or(global_scope()), external});
      },
      "file"_a, "feed_vars"_a, "fetch_vars"_a, "program"_a = nb::none(), "scope"_a = nb::none(),
      "external_data"_a = false, nb::call_guard<Released>());
  m.def(
      "save_inference_model",
      [](const Path &folder, const Names &feed, const Names &fetch, const Executor &executor,
         const Maybe<Program> &program) {
        io::save_inference_model(folder, fetchesOf(feed), fetchesOf(fetch), executor,
                                 program.value_or(default_main_program()));
      },
      "path_prefix"_a, "feed_vars"_a, "fetch_vars"_a, "executor"_a, "program"_a = nb::none(),
      nb::call_guard<Released>());
  m.def(
      "load_inference_model",
      [](const Path &path, const Executor &executor) {
        const auto [program, feeds, fetches] = load_inference_model(path, executor);
        std::vector<Variable> targets;
        targets.reserve(fetches.size());
        for (const Fetch &fetch : fetches) targets.push_back(program.var(fetch.name));
        return std::tuple(program, feeds, targets);
      },
      "path_prefix"_a, "executor"_a, nb::call_guard<Released>());
  m.def(
      "save_persistables",
      [](const Executor &executor, const Path &folder, const Maybe<Program> &program) {
        io::save_persistables(executor, folder, program.value_or(default_main_program()));
      },
      "executor"_a, "dirname"_a, "main_program"_a = nb::none(), nb::call_guard<Released>());
  m.def(
      "load_persistables",
      [](const Executor &executor, const Path &folder, const Maybe<Program> &program) {
        loading([&] {
          io::load_persistables(executor, folder, program.value_or(default_main_program()));
        });
      },
      "executor"_a, "dirname"_a, "main_program"_a = nb::none());
  nb::class_<SummaryWriter>(m, "SummaryWriter")
      .def(nb::init<const Path &, Maybe<std::int64_t>>(), "log_dir"_a, "first_step"_a = nb::none())
      .def("add_scalar", &SummaryWriter::add_scalar, "tag"_a, "value"_a, "step"_a);
}

}  // namespace

void bindExecutors(nb::module_ &m) {
  bindScopes(m);
  bindDatasets(m);
  nb::class_<Compiled>(m, "CompiledProgram")
      .def(nb::init<Program>(), "program"_a)
      .def(
          "on_places",
          [](const Compiled &self, int places) {
            return Compiled{self.program, self.compiled.with_data_parallel(places)};
          },
          "places"_a);
  nb::class_<Executor> executor(m, "Executor");
  executor
      .def(
          "__init__",
          [](Executor *self, const Maybe<Place> &place, const Maybe<Scope> &scope, bool tf32,
             bool checks, const Maybe<Path> &dumps, const Maybe<Path> &profile) {
            const ExecutorOptions options{.scope = scope.value_or(global_scope()),
                                          .allow_tf32 = tf32,
                                          .check_nan_inf = checks,
                                          .dump_ir = dumps.value_or(""),
                                          .profile = profile.value_or("")};
            const Place usual =
                !place && get_cuda_device_count() > 0 ? Place(CUDAPlace()) : CPUPlace();
            std::visit([&](auto own) { new (self) Executor(own, options); }, place.value_or(usual));
          },
          "place"_a = nb::none(), nb::kw_only(), "scope"_a = nb::none(), "allow_tf32"_a = false,
          "check_nan_inf"_a = false, "dump_ir"_a = nb::none(), "profile"_a = nb::none())
      .def("write_profile", &Executor::write_profile, nb::call_guard<Turn>())
      .def("_run", run, "program"_a, "feed"_a, "fetch_list"_a);
  bindPass(executor, "_train_from_dataset", &Executor::train_from_dataset);
  bindPass(executor, "_infer_from_dataset", &Executor::infer_from_dataset);
  bindModels(m);
}

}  // namespace fleet::python
