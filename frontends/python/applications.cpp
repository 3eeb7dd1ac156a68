// FleetX's toolkit: models, their loaders, trainers and the downloader.

#include "fleet/applications.h"

#include "fleet/downloader.h"
#include "frontends/python/loop.h"

namespace fleet::python {
namespace {

namespace apps = applications;
using Count = Maybe<std::int64_t>;

struct LoaderPass {
  Feeds next() {
    if (step == end) throw nb::stop_iteration();
    const std::vector<Tensor> *batch = nullptr;
    {
      const Released released;
      batch = &source->loader.batch(step++);
    }
    Feeds feed;
    for (std::size_t slot = 0; slot < batch->size(); ++slot)
      feed[source->inputs.at(slot).name().c_str()] = toArray((*batch)[slot].clone());
    return feed;
  }

  Loader *source;
  std::int64_t step, end;
};

void bindApplication(nb::module_ &m) {
  nb::class_<LoaderPass>(m, "LoaderPass")
      .def("__iter__",
           [](nb::pointer_and_handle<LoaderPass> self) {
             return nb::typed<nb::object, LoaderPass>(nb::borrow(self.h));
           })
      .def("__next__", &LoaderPass::next);
  nb::class_<Loader>(m, "Loader")
      .def("__len__", [](const Loader &self) { return self.loader.steps_per_pass(); })
      .def(
          "__iter__",
          [](Loader &self) {
            const std::int64_t steps = self.loader.steps_per_pass();
            const std::int64_t first = steps * self.passes++;
            return LoaderPass{&self, first, first + steps};
          },
          nb::keep_alive<0, 1>());

  nb::class_<apps::Application> type(m, "Application");
  type.def(nb::init<const apps::Application &>(), "other"_a)
      .def_ro("main_prog", &apps::Application::program)
      .def_ro("inputs", &apps::Application::inputs)
      .def_ro("target", &apps::Application::target)
      .def_ro("loss", &apps::Application::loss)
      .def_ro("logits", &apps::Application::logits)
      .def_ro("output", &apps::Application::output)
      .def_ro("checkpoints", &apps::Application::checkpoints);
  for (const bool trains : {true, false}) {
    const apps::LoaderOptions usual;
    type.def(
        trains ? "get_train_dataloader" : "get_val_dataloader",
        [trains](apps::Application &self, const Path &path, Count samples, Count tokens,
                 bool shuffle, const Maybe<Path> &vocabulary, const std::string &source,
                 const std::string &target, int threads, const Maybe<std::string> &columns) {
          if (shuffle && !trains) throw nb::value_error("only training data are shuffled");
          const apps::LoaderOptions options{samples, tokens, shuffle, vocabulary.value_or(""),
                                            source,  target, threads, columns.value_or("")};
          return Loader{trains ? self.get_train_dataloader(path, options)
                               : self.get_val_dataloader(path, options),
                        self.inputs};
        },
        "local_path"_a, "batch_size"_a = nb::none(), nb::kw_only(), "batch_tokens"_a = nb::none(),
        "shuffle"_a = trains, "vocab_path"_a = nb::none(), "source_lang"_a = usual.source_lang,
        "target_lang"_a = usual.target_lang, "threads"_a = usual.threads, "columns"_a = nb::none(),
        nb::call_guard<Waiting>());
  }

  m.def("ctr", [](std::int64_t rows, std::int64_t width) {
    return apps::Application(models::ctr({.rows = rows, .width = width}));
  });
  m.def(
      "criteo_loader",
      [](const apps::Application &model, const Path &path, std::int64_t rows, std::int64_t samples,
         bool shuffle) {
        TextOptions text{.format = TextFormat::Criteo, .hash_size = rows};
        for (const Variable &input : model.inputs)
          text.slots.push_back({input.name(), input.dtype(), {input.shape().back()}});
        return Loader{model.get_train_dataloader(open_text(path, text),
                                                 {.batch_size = samples, .shuffle = shuffle}),
                      model.inputs};
      },
      nb::call_guard<Waiting>());
  m.def("skip_gram", [](std::int64_t vocabulary, std::int64_t width, std::int64_t negatives) {
    return apps::Application(models::skip_gram({vocabulary, width, negatives}));
  });

  using Text = const Maybe<std::string> &;
  using Maker = std::function<apps::Application(const models::Options &)>;
  for (const auto &[name, make] :
       std::initializer_list<std::pair<const char *, Maker>>{{"Resnet50", apps::Resnet50},
                                                             {"VGG16", apps::VGG16},
                                                             {"SEResNeXt50", apps::SEResNeXt50},
                                                             {"StackedLstm", apps::StackedLstm},
                                                             {"GruLm", apps::GruLm},
                                                             {"Seq2Seq", apps::Seq2Seq},
                                                             {"Transformer", apps::Transformer},
                                                             {"CrnnCtc", apps::CrnnCtc},
                                                             {"Ssd", apps::Ssd},
                                                             {"BertBase", apps::BertBase},
                                                             {"BertLarge", apps::BertLarge},
                                                             {"Gpt2", apps::Gpt2}}) {
    m.def(
        name,
        [make = make](Text size, Text data, Text task, Count classes, Count image, Count vocabulary,
                      Count length, Count beam, Maybe<double> dropout, const Maybe<Path> &config) {
          return make({size.value_or(""), data, task, classes, image, vocabulary, length, beam,
                       dropout, config.value_or("")});
        },
        nb::kw_only(), "size"_a = nb::none(), "data_set"_a = nb::none(), "task"_a = nb::none(),
        "class_num"_a = nb::none(), "image_size"_a = nb::none(), "vocab_size"_a = nb::none(),
        "seq_len"_a = nb::none(), "beam_size"_a = nb::none(), "dropout"_a = nb::none(),
        "config"_a = nb::none());
  }
}

template <typename Kind>
void bindTrainer(nb::module_ &m, const char *name) {
  nb::class_<Kind, apps::Trainer>(m, name).def(
      "__init__",
      [](Kind *self, const Maybe<Path> &model, const Maybe<Path> &events,
         const std::vector<std::string> &fresh, const nb::kwargs &keywords) {
        const apps::TrainerOptions options{model.value_or(""), events.value_or(""), fresh,
                                           toLoopOptions(keywords)};
        const Waiting waiting;
        new (self) Kind(options);
        self->after_step = [](std::int64_t) { checkSignals(); };
      },
      "init_from"_a = nb::none(), "tensorboard"_a = nb::none(), nb::kw_only(),
      "fresh"_a = nb::tuple(), "loop_options"_a);
}

/// Calls `use` without the GIL. A server only waits.
auto asRole(auto use) {
  if (is_server()) {
    const Waiting waiting;
    return use();
  }
  const Released released;
  return use();
}

void bindTrainers(nb::module_ &m) {
  using Model = const apps::Application &;
  nb::class_<apps::Trainer>(m, "Trainer")
      .def_prop_ro("exe", &apps::Trainer::executor)
      .def("save", &apps::Trainer::save, "model"_a, "dirname"_a, nb::call_guard<Released>())
      .def(
          "fit",
          [](apps::Trainer &self, Model model, const Batches &batches, std::int64_t epochs,
             std::int64_t first, const Maybe<Batches> &tests) {
            Iterable train(model.program, batches);
            Maybe<Iterable> test;
            if (tests) test.emplace(model.program, *tests);
            return asRole([&] {
              return self.fit(model, train.data(), epochs, first,
                              test ? Maybe<LoopData>(test->data()) : std::nullopt);
            });
          },
          "model"_a, "dataloader"_a, "epoch"_a, nb::kw_only(), "start_step"_a = 10,
          "val_dataloader"_a = nb::none())
      .def(
          "val",
          [](apps::Trainer &self, Model model, const Batches &batches,
             const std::vector<Variable> &targets) {
            Iterable own(model.program, batches);
            return asRole([&] { return self.val(model, own.data(), targets); });
          },
          "model"_a, "dataloader"_a, "target_list"_a = nb::tuple())
      .def(
          "quick_benchmark",
          [](apps::Trainer &self, Model model, const Batches &batches, std::int64_t first,
             std::int64_t last) {
            Iterable own(model.program, batches);
            return asRole([&] { return self.quick_benchmark(model, own.data(), first, last); });
          },
          "model"_a, "dataloader"_a, "start_step"_a = 20, "end_step"_a = 200);
  bindTrainer<apps::CPUTrainer>(m, "CPUTrainer");
  bindTrainer<apps::MultiGPUTrainer>(m, "MultiGPUTrainer");

  using Configs = apps::TrainConfigs;
  nb::class_<Configs>(m, "TrainConfigs")
      .def_rw("lr", &Configs::lr)
      .def_rw("momentum", &Configs::momentum)
      .def_rw("beta1", &Configs::beta1)
      .def_rw("beta2", &Configs::beta2)
      .def_rw("epsilon", &Configs::epsilon)
      .def_rw("batch_size", &Configs::batch_size)
      .def_rw("epoch", &Configs::epoch)
      .def_rw("download_config", &Configs::download_config);
  m.def("parse_train_configs", [] {
    const auto words =
        nb::cast<std::vector<const char *>>(nb::module_::import_("sys").attr("argv"));
    return apps::parse_train_configs(static_cast<int>(words.size()), words.data());
  });
}

}  // namespace

void bindApplications(nb::module_ m) {
  bindApplication(m);
  bindTrainers(m);
  nb::class_<utils::Downloader> downloader(m, "Downloader");
  downloader.def(nb::init<>());
  for (const auto &[name, fetch] :
       {std::pair("download_from_bos", &utils::Downloader::download_from_bos),
        std::pair("download_from_hdfs", &utils::Downloader::download_from_hdfs)}) {
    const utils::DownloadOptions usual;
    downloader.def(
        name,
        [fetch = fetch](const utils::Downloader &self, const Path &yaml, const Path &folder,
                        int shards, int shard, int parallel) {
          return (self.*fetch)(yaml, {folder, shards, shard, parallel}).string();
        },
        "fs_yaml"_a, "local_path"_a = usual.local_path.string(), "shard_num"_a = usual.shard_num,
        "shard_id"_a = usual.shard_id, "process_num"_a = usual.process_num,
        nb::call_guard<Waiting>());
  }
}

}  // namespace fleet::python
