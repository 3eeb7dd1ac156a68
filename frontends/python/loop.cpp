// The training loop, `compile` and plans.

#include "frontends/python/loop.h"

#include "frontends/python/define.h"
#include "runtime/train/options.h"

namespace fleet::python {
namespace {

/// Sets each option that has a keyword.
class KeywordReader final : public training::OptionVisitor {
 public:
  explicit KeywordReader(const nb::dict &keywords)
      : left_(nb::cast<nb::dict>(keywords.attr("copy")())) {}

  void flag(const std::string &name, bool &value, const std::string & /*help*/) override {
    read<bool>(name, value);
  }
  void text(const std::string &name, std::string &value, const std::string & /*help*/) override {
    read<Path>(name, value);
  }
  void choice(const std::string &name, std::string &value, const std::string & /*help*/,
              const std::vector<std::string> & /*choices*/) override {
    read<std::string>(name, value);
  }
  void integer(const std::string &name, Maybe<std::int64_t> &value, std::int64_t /*least*/,
               std::int64_t /*most*/, const std::string & /*help*/) override {
    read<std::int64_t>(name, value);
  }
  void number(const std::string &name, Maybe<double> &value,
              const std::string & /*help*/) override {
    read<double>(name, value);
  }

  void requireAllRead() const {
    if (left_.empty()) return;
    const auto name = nb::cast<std::string>(left_.keys()[0]);
    throw nb::type_error(("there is no option '" + name + "'; the options are" + names_).c_str());
  }

 private:
  template <typename T>
  void read(const std::string &name, auto &value) {
    names_ += " " + name;
    const nb::object given = left_.attr("pop")(name, nb::none());
    if (!given.is_none()) value = convertOrRefuse<T>("options", name.c_str(), given);
  }

  nb::dict left_;
  std::string names_;
};

template <typename Options>
Options optionsOf(const nb::dict &keywords) {
  Options options;
  KeywordReader reader(keywords);
  training::describe(options, reader);
  reader.requireAllRead();
  return options;
}

void bindPlans(nb::module_ &m) {
  nb::class_<Plan>(m, "Plan")
      .def_static("load", &Plan::load, "file"_a)
      .def("save", &Plan::save, "file"_a)
      .def_prop_ro("trainers", &Plan::trainers)
      .def_prop_ro("servers", &Plan::servers)
      .def(
          "run",
          [](const Plan &self, const nb::kwargs &keywords) {
            const auto options = optionsOf<RunOptions>(keywords);
            const Waiting waiting;
            return self.run(options);
          },
          "options"_a, "Takes the flags of fleet-exec as keywords.");
  m.def(
      "compile",
      [](const Maybe<Program> &program, nb::handle strategy, Maybe<int> trainers,
         Maybe<int> servers, int devices, const std::string &cpu, bool gpu, bool tf32, bool checks,
         const Maybe<Path> &dumps, const nb::kwargs &defaults) {
        const CompileOptions options{.strategy = toStrategy(strategy),
                                     .trainers = trainers,
                                     .servers = servers,
                                     .devices = devices,
                                     .target_cpu = cpu,
                                     .gpu = gpu,
                                     .allow_tf32 = tf32,
                                     .check_nan_inf = checks,
                                     .dump_ir = dumps.value_or(""),
                                     .defaults = optionsOf<RunOptions>(defaults)};
        const Program source = program.value_or(default_main_program());
        const Released released;
        return compile(source, options);
      },
      "program"_a = nb::none(), "strategy"_a = nb::none(), nb::kw_only(), "trainers"_a = nb::none(),
      "servers"_a = nb::none(), "devices"_a = 1, "target_cpu"_a = "native", "gpu"_a = false,
      "allow_tf32"_a = false, "check_nan_inf"_a = false, "dump_ir"_a = nb::none(), "defaults"_a);
}

}  // namespace

Iterable::Iterable(Program program, nb::handle batches)
    : program_(std::move(program)),
      batches_(batches),
      loader_(nb::isinstance<Loader>(batches) ? nb::cast<Loader *>(batches) : nullptr) {
  for (const Variable &input : program_.inputs()) inputs_.push_back(input.name());
}

Feed Iterable::feedOf(nb::handle batch) const {
  if (nb::isinstance<nb::dict>(batch)) return toFeed(nb::borrow<nb::dict>(batch), program_);
  if (!nb::isinstance<nb::sequence>(batch) || nb::len(batch) != inputs_.size())
    throw nb::type_error(
        ("a batch must be a dict, or a list of " + std::to_string(inputs_.size()) + " arrays")
            .c_str());
  const nb::dict feed;
  for (std::size_t slot = 0; slot < inputs_.size(); ++slot)
    feed[inputs_[slot].c_str()] = batch[slot];
  return toFeed(feed, program_);
}

LoopData Iterable::data() {
  if (loader_ != nullptr) return loader_->loader;
  return [this] {
    const nb::gil_scoped_acquire acquire;
    iterator_ = nb::iter(batches_);
    return [this]() -> Maybe<Feed> {
      checkSignals();
      const nb::gil_scoped_acquire again;
      const nb::object batch = nb::steal(PyIter_Next(iterator_.ptr()));
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      return batch.is_valid() ? Maybe<Feed>(feedOf(batch)) : std::nullopt;
    };
  };
}

LoopOptions toLoopOptions(const nb::dict &keywords) { return optionsOf<LoopOptions>(keywords); }

void bindLoop(nb::module_ &m) {
  nb::class_<RunResult>(m, "RunResult")
      .def_ro("steps", &RunResult::steps)
      .def_ro("examples", &RunResult::examples)
      .def_ro("loss", &RunResult::loss)
      .def_ro("steps_per_s", &RunResult::steps_per_s)
      .def_ro("test", &RunResult::test)
      .def_ro("stopped", &RunResult::stopped);
  nb::class_<TrainingLoop>(m, "TrainingLoop")
      .def(
          "__init__",
          [](TrainingLoop *self, const nb::kwargs &keywords) {
            new (self) TrainingLoop(toLoopOptions(keywords));
          },
          "options"_a, "Takes fleet-train's flags for checkpoints and reports as keywords.")
      .def("restore", &TrainingLoop::restore, nb::call_guard<Waiting>())
      .def(
          "fit",
          [](TrainingLoop &self, const Executor &executor, const Program &program,
             const Batches &batches, std::int64_t epochs, const Maybe<Batches> &tests) {
            Iterable train(program, batches);
            Maybe<Iterable> test;
            FitOptions options{.epochs = epochs,
                               .after_step = [](std::int64_t) { checkSignals(); }};
            if (tests) options.test_data = test.emplace(program, *tests).data();
            const Released released;
            return self.fit(executor, program, train.data(), options);
          },
          "executor"_a, "program"_a, "data"_a, "epochs"_a = 1, nb::kw_only(),
          "test_data"_a = nb::none())
      .def(
          "test",
          [](TrainingLoop &self, const Executor &executor, const Program &program,
             const Batches &batches) {
            Iterable own(program, batches);
            const Released released;
            return self.test(executor, program, own.data());
          },
          "executor"_a, "program"_a, "data"_a);
  bindPlans(m);
}

}  // namespace fleet::python
