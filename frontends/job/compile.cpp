#include "fleet/compile.h"

#include "fleet/saving.h"
#include "frontends/api/measures.h"
#include "frontends/job/compile.h"
#include "frontends/job/dumps.h"
#include "frontends/planner/search.h"
#include "runtime/base/fail.h"
#include "runtime/core/device_group.h"
#include "runtime/distributed/roles/process_id.h"
#include "runtime/plan/mesh.h"
#include "runtime/train/options.h"

namespace fleet {
namespace frontend {
namespace {

constexpr std::int64_t kDefaultBatchSize = 32;
constexpr std::int64_t kDefaultEpochs = 100;

void describeRunForAuto(const plan::Plan &plan, AutoConfig &config) {
  const plan::Run &run = plan.run();
  if (plan.devices() > 1)
    fail("auto plans for one device in each process, so it cannot be combined with several");
  if (config.batch_size != AutoConfig().batch_size && config.batch_size != run.batch_size()) {
    fail("auto_configs.batch_size: {} contradicts --batch_size {}", config.batch_size,
         run.batch_size());
  }
  config.batch_size = static_cast<int>(run.batch_size());
  if (run.seq_len() > 0) config.seq_len = static_cast<int>(run.seq_len());
}

/// Throws if one of the options is not among those that a plan keeps.
void requireKept(RunOptions defaults) {
  std::vector names = training::optionsOfOneRun();
  names.insert(names.end(), {"device", "update_method"});
  std::vector given = training::resetOptions(defaults, names);
  if (defaults.data || defaults.test_data) given.emplace_back("data");
  if (!given.empty()) fail("a plan does not keep the option {}; give it to run()", given[0]);
}

/// Compiles a graph that it may change.
class PlanCompiler {
 public:
  PlanCompiler(std::shared_ptr<Graph> graph, const CompileOptions &options)
      : graph_(std::move(graph)), options_(options), role_(options.only_for) {
    if (options.devices < 1 || options.devices > runtime::kMostDevices)
      fail("a trainer has from 1 to {} devices, not {}", runtime::kMostDevices, options.devices);
    if (options.allow_tf32 && !options.gpu) fail("--tf32 has no effect on the CPU");
    llvm::Expected<passes::Target> target = passes::Target::named(options.target_cpu);
    if (!target) fail("--target_cpu: {}", llvm::toString(target.takeError()));
    lowering_.target = *target;
    lowering_.checkNanInf = options.check_nan_inf;
    if (options.gpu) lowering_.target.gpu.emplace().set_tf32(options.allow_tf32);
  }

  plan::Plan compile() && {
    if (!role_) requireKept(options_.defaults);
    *plan_.mutable_run() = defaultRunOf(*graph_);
    training::applyTo(*plan_.mutable_run(), options_.defaults);
    plan_.set_architecture(graph_->text(kArchitectureAttr));
    plan_.set_devices(options_.devices);
    plan_.set_needs_weights(!graph_->afterStartup.empty());
    if (role_)
      plan_.set_only_for(runtime::ProcessId{role_->is_server(), role_->worker_index()}.str());
    const std::string loss = nameLoss(*graph_);
    TestFetches test = testFetchesOf(*graph_);
    split();

    const bool hasTrainers = !role_ || role_->is_worker();
    // A server's variables do not depend on the trainers' devices, which it need not know.
    Graph &trained = hasTrainers ? graph_->onDevices(plan_.devices()) : *graph_;
    const plan::Holdings holdings = passes::describeHoldings(trained.runnable());
    plan_.mutable_holdings()->Add(holdings.begin(), holdings.end());
    if (graph_->findMinimize() && !plan_.run().infer_only() &&
        std::ranges::count(holdings, plan::Holding::EPOCH_COUNTER, &plan::Holding::purpose) > 0) {
      fail(
          "the program's learning rate follows a scheduler that only its script can step; use one "
          "of "
          "the functions of optimizer.lr, or give the flag --learning_rate");
    }
    if (hasTrainers) compileTrainers(loss);
    if (!role_ || (plan_.run().with_test() && role_->is_first_worker())) compileTest(test);
    compileServers();
    return std::move(plan_);
  }

 private:
  void split() {
    DistributedStrategy strategy = options_.strategy;
    if (strategy.auto_plan) describeRunForAuto(plan_, strategy.auto_configs);
    planner::distribute(*graph_,
                        {strategy, {options_.trainers.value_or(1), options_.servers.value_or(0)}});
    if (!role_ || role_->is_first_worker()) dumpAsAsked(*graph_, options_.dump_ir);
    const plan::Job &job = *plan_.mutable_job() = passes::describeJob(graph_->runnable());
    if (job.trainers() != options_.trainers.value_or(job.trainers()) ||
        job.servers() != options_.servers.value_or(job.servers())) {
      fail("the program was split for {} trainer(s) and {} server(s), but this job has {} and {}",
           job.trainers(), job.servers(), options_.trainers.value_or(1),
           options_.servers.value_or(0));
    }
  }

  void compileTrainers(const std::string &loss) {
    const int stageSize = plan::Place(plan_.job(), 0).stageSize;
    if (!role_ && graph_->roleOf(kTrainers, 0) != graph_->roleOf(kTrainers, stageSize - 1))
      fail("a saved plan has one role for all trainers, but the program has several");
    const int rank = role_ ? role_->worker_index() : 0;
    for (const std::string &name : graph_->modelVariables(rank)) plan_.add_model_variables(name);
    if (role_ && plan_.run().infer_only()) {
      *plan_.mutable_trainer()->mutable_startup() =
          graph_->compile({.role = graph_->roleOf(kTrainers, rank), .function = kStartup.str()},
                          {.target = {.cpu = lowering_.target.cpu}});
      *plan_.mutable_trainer()->mutable_async() =
          compileAsyncFunctions(*graph_, graph_->roleOf(kTrainers, rank), lowering_.target);
      return;
    }
    for (int first = 0; first < plan_.job().trainers(); first += stageSize) {
      plan::Role &stage = first == 0 ? *plan_.mutable_trainer() : *plan_.add_later_stages();
      if (role_ && first != rank / stageSize * stageSize) continue;
      stage = compileRole(*graph_, graph_->onDevices(plan_.devices()),
                          graph_->roleOf(kTrainers, role_ ? rank : first), {loss}, lowering_);
      requireNumber(stage.main().fetches(0));
    }
  }

  void compileTest(TestFetches &test) {
    const bool predicts = !role_ || !options_.defaults.predictions.empty();
    if (const std::string output = graph_->text(kOutputAttr); predicts && !output.empty())
      plan_.set_output_fetch(test.numberOf(output));
    *plan_.mutable_test() = graph_->compile(
        {.role = graph_->roleOf(kTrainers, 0), .fetches = test.names, .test = true}, lowering_);
    test.requireFit(plan_.test());
    *plan_.mutable_measures() = test.measures;
  }

  void compileServers() {
    passes::LoweringOptions onCpu = lowering_;
    onCpu.target.gpu.reset();
    for (int server = 0; server < plan_.job().servers(); ++server) {
      plan::Role &functions = *plan_.add_servers();
      if (!role_ || (role_->is_server() && role_->server_index() == server))
        functions = compileRole(*graph_, *graph_, graph_->roleOf(kServers, server), {}, onCpu);
    }
  }

  std::shared_ptr<Graph> graph_;
  const CompileOptions &options_;
  const std::optional<RoleMaker> &role_;
  passes::LoweringOptions lowering_;
  plan::Plan plan_;
};

}  // namespace

plan::Role compileRole(Graph &graph, Graph &main, const std::string &role,
                       const std::vector<std::string> &fetches,
                       const passes::LoweringOptions &lowering) {
  plan::Role functions;
  *functions.mutable_startup() = graph.compile({.role = role, .function = kStartup.str()},
                                               {.target = {.cpu = lowering.target.cpu}});
  *functions.mutable_main() = main.compile({.role = role, .fetches = fetches}, lowering);
  *functions.mutable_async() = compileAsyncFunctions(graph, role, lowering.target);
  return functions;
}

plan::AsyncFunctions compileAsyncFunctions(Graph &graph, const std::string &role,
                                           const passes::Target &target) {
  plan::AsyncFunctions functions;
  auto owner = graph.runnable().lookupSymbol<ir::RoleOp>(role);
  if (!owner) return functions;
  const auto compile = [&](StringRef name) {
    ir::FuncOp function = ir::findFunc(owner, name);
    if (!function || function.getBody()->empty()) return plan::Function();
    return graph.compile({.role = role, .function = name.str()}, {.target = {.cpu = target.cpu}});
  };
  *functions.mutable_reply() = compile(ir::kReply);
  *functions.mutable_exchange() = compile(ir::kExchange);
  for (int server = 0; ir::findFunc(owner, ir::onReplyName(server)); ++server)
    *functions.add_on_reply() = compile(ir::onReplyName(server));
  return functions;
}

plan::Run defaultRunOf(const Graph &graph) {
  plan::Run run;
  run.set_reader(graph.text(kReaderAttr));
  run.set_seq_len(graph.reading("seq_len"));
  run.set_max_length(graph.reading("max_length"));
  run.set_vocab_size(graph.reading("vocab_size"));
  run.set_batch_tokens(graph.reading("batch_tokens"));
  run.set_seed(graph.seed());
  run.set_batch_size(kDefaultBatchSize);
  run.set_pass_num(kDefaultEpochs);
  return run;
}

plan::Run generatedRun(const Graph &graph, const RunOptions &options) {
  plan::Run run = defaultRunOf(graph);
  run.set_seq_len(options.seq_len.value_or(run.seq_len()));
  run.set_tree_path(options.tree_path);
  run.set_use_fake_data(true);
  return run;
}

}  // namespace frontend

Plan compile(const Program &program, const CompileOptions &options) {
  const frontend::Graph &graph = *frontend::mainGraphOf(program);
  if (graph.isForTest()) fail("a clone for testing cannot be compiled; a plan has its own test");
  if (options.trainers.value_or(1) < 1 || options.servers.value_or(0) < 0)
    fail("a job needs at least one trainer, and cannot have fewer than no servers");
  return Plan(std::make_shared<plan::Plan>(
      frontend::PlanCompiler(graph.clone(/*forTest=*/false), options).compile()));
}

}  // namespace fleet
