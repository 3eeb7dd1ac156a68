// A process's part in a job: roles, the distributed optimizer, saving and checkpoints.

#include "fleet/meeting.h"
#include "frontends/python/binding.h"

namespace fleet::python {
namespace {

void bindRoles(nb::module_ &m) {
  nb::enum_<Role>(m, "Role").value("WORKER", Role::Worker).value("SERVER", Role::Server);
  nb::class_<RoleMaker>(m, "RoleMakerBase")
      .def("is_worker", &RoleMaker::is_worker)
      .def("is_server", &RoleMaker::is_server)
      .def("is_first_worker", &RoleMaker::is_first_worker)
      .def("worker_index", &RoleMaker::worker_index)
      .def("server_index", &RoleMaker::server_index)
      .def("worker_num", &RoleMaker::worker_num)
      .def("server_num", &RoleMaker::server_num)
      .def("get_trainer_endpoints", &RoleMaker::get_trainer_endpoints)
      .def("get_pserver_endpoints", &RoleMaker::get_pserver_endpoints)
      .def("to_string", &RoleMaker::to_string);
  nb::class_<PaddleCloudRoleMaker, RoleMaker>(m, "PaddleCloudRoleMaker")
      .def(nb::init<>())
      .def(nb::init<bool>(), "is_collective"_a);
  using Endpoints = const std::vector<std::string> &;
  nb::class_<UserDefinedRoleMaker, RoleMaker>(m, "UserDefinedRoleMaker")
      .def(
          "__init__",
          [](UserDefinedRoleMaker *self, int id, Role role, int workers, Endpoints servers,
             Endpoints trainers) {
            new (self) UserDefinedRoleMaker({role, id, servers, trainers, workers});
          },
          nb::kw_only(), "current_id"_a = 0, "role"_a = Role::Worker, "worker_num"_a = 0,
          "server_endpoints"_a = nb::tuple(), "worker_endpoints"_a = nb::tuple());
}

void bindSaving(nb::module_ &m) {
  using Names = const std::vector<Named> &;
  const nb::call_guard<Released> released;
  m.def(
      "save",
      [](const Path &folder, Names feed, Names fetch, int mode) {
        save(folder, toFetches(feed), toFetches(fetch), mode);
      },
      released);
  m.def(
      "save_persistables",
      [](const Executor &executor, const Path &folder, const Maybe<Program> &program, int mode) {
        save_persistables(executor, folder, program, mode);
      },
      "executor"_a, "dirname"_a, "main_program"_a = nb::none(), "mode"_a = 0, released);
  m.def(
      "save_inference_model",
      [](const Executor &executor, const Path &folder, Names feed, Names fetch,
         const Maybe<Program> &program) {
        save_inference_model(executor, folder, toFetches(feed), toFetches(fetch), program);
      },
      "executor"_a, "dirname"_a, "feeded_var_names"_a, "target_vars"_a,
      "main_program"_a = nb::none(), released);
  m.def(
       "load_model", [](const Path &path, int mode) { loading([&] { load_model(path, mode); }); },
       "path"_a, "mode"_a = 0)
      .def(
          "load_persistables",
          [](const Executor &executor, const Path &folder) {
            loading([&] { load_persistables(executor, folder); });
          },
          "executor"_a, "dirname"_a)
      .def(
          "init_from",
          [](const Path &model, const Maybe<Executor> &executor,
             const std::vector<std::string> &fresh) {
            init_from(model, executor.value_or(Executor()), fresh);
          },
          "model"_a, "executor"_a = nb::none(), nb::kw_only(), "fresh"_a = nb::tuple(), released);
  nb::class_<Checkpoints>(m, "Checkpoints")
      .def(
          "__init__",
          [](Checkpoints *self, const Path &folder, int keep, const Maybe<Path> &warmStart,
             const std::vector<std::string> &fresh) {
            new (self) Checkpoints(folder, {keep, warmStart.value_or(""), fresh});
          },
          "folder"_a, "keep"_a = CheckpointOptions().keep, "warm_start"_a = nb::none(),
          "fresh"_a = nb::tuple())
      .def("restore",
           [](Checkpoints &self) {
             std::int64_t step = 0;
             loading([&] { step = self.restore(); });
             return step;
           })
      .def("save", &Checkpoints::save, "step"_a, released)
      .def("wait", &Checkpoints::wait, released)
      .def("interrupted", &Checkpoints::interrupted);
}

}  // namespace

void loading(const std::function<void()> &load) {
  {
    const Released released;
    load();
  }
  nb::module_::import_("fleet.optimizer.lr").attr("_follow_load")();
}

void bindJob(nb::module_ m) {
  bindRoles(m);
  bindSaving(m);
  nb::class_<DistributedOptimizer>(m, "DistributedOptimizer")
      .def_rw("optimizer", &DistributedOptimizer::optimizer)
      .def(
          "minimize",
          [](const DistributedOptimizer &self, const Variable &loss,
             const Maybe<Program> &startup) {
            requireStartupOf(loss, startup);
            self.minimize(loss, here());
          },
          "loss"_a, "startup_program"_a = nb::none(), nb::call_guard<Turn>());
  const nb::call_guard<Waiting> waiting;
  nb::enum_<Among>(m, "Among")
      .value("worker", Among::Workers)
      .value("server", Among::Servers)
      .value("all", Among::All);
  m.def("gather_bytes", [](const nb::bytes &own, Among among) {
    const std::string bytes(own.c_str(), own.size());
    std::vector<std::string> all;
    {
      const Waiting others;
      all = gather_bytes(bytes, among);
    }
    std::vector<nb::bytes> values;
    values.reserve(all.size());
    for (const std::string &each : all) values.emplace_back(each.data(), each.size());
    return values;
  });
  m.def("init", init)
      .def("has_job", has_job)
      .def(
          "distributed_optimizer",
          [](const Optimizer &optimizer, nb::handle strategy) {
            return distributed_optimizer(optimizer, toStrategy(strategy));
          },
          "optimizer"_a, "strategy"_a.none())
      .def("is_server", is_server)
      .def("is_worker", is_worker)
      .def("is_first_worker", is_first_worker)
      .def("worker_index", worker_index)
      .def("worker_num", worker_num)
      .def("replica_index", replica_index)
      .def("replica_num", replica_num)
      .def("whole_model", whole_model, waiting)
      .def("server_index", server_index)
      .def("server_num", server_num)
      .def("get_startup_program", startup_program)
      .def("get_main_program", main_program)
      .def(
          "init_server",
          [](const Maybe<Path> &model) { model ? init_server(*model) : init_server(); },
          "dirname"_a = nb::none(), waiting)
      .def("run_server", run_server, waiting)
      .def("init_worker", init_worker, waiting)
      .def("stop_worker", stop_worker, waiting)
      .def("barrier_worker", barrier_worker, waiting)
      .def("flush_updates", flush_updates, waiting)
      .def("get_staleness", [] { return std::pair(get_staleness().mean, get_staleness().max); })
      .def(
          "split_files",
          [](const std::vector<Path> &files) {
            const std::vector<Path> own = split_files(files);
            return std::vector<std::string>(own.begin(), own.end());
          },
          "files"_a);
  nb::class_<metrics::Auc>(m, "Auc")
      .def(nb::init<int>(), "num_thresholds"_a = 16383)
      .def(
          "update",
          [](metrics::Auc &self, nb::handle predictions, nb::handle labels) {
            self.update(toTensor(predictions, DType::Float32, {}, "preds"),
                        toTensor(labels, DType::Int64, {}, "labels"));
          },
          "preds"_a, "labels"_a)
      .def("reset", &metrics::Auc::reset)
      .def("eval", &metrics::Auc::eval)
      .def("accumulate", &metrics::Auc::eval)
      .def("over_trainers", [](const metrics::Auc &self) { return metrics::auc(self); }, waiting);
}

}  // namespace fleet::python
