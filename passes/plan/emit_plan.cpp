#include "passes/plan/emit_plan.h"

#include "ir/payload.h"
#include "passes/codegen/kernel_table.h"
#include "passes/lowering/algorithms.h"
#include "passes/lowering/op_kinds.h"
#include "passes/plan/buffers.h"
#include "passes/plan/conditions.h"
#include "passes/plan/job.h"
#include "passes/plan/tables.h"

namespace fleet::passes {
namespace {

using Steps = google::protobuf::RepeatedPtrField<plan::Step>;

plan::Reduction toPlan(Reduction kind) { return kind == Reduction::Sum ? plan::SUM : plan::MAX; }

plan::Grid toPlan(mlir::DictionaryAttr fields) {
  const auto field = [&](StringRef name) {
    const auto value = fields.getAs<mlir::IntegerAttr>(name);
    return value ? value.getInt() : 0;
  };
  plan::Grid grid;
  grid.set_items_per_block(field("items_per_block"));
  grid.set_terms_per_block(field("terms_per_block"));
  grid.set_partial_bytes(field("partial_bytes"));
  grid.set_shared_bytes(field("shared_bytes"));
  grid.set_limit(field("limit"));
  grid.set_multi_tensor(field("multi_tensor") != 0);
  return grid;
}

std::string randomKey(RandomKeyOp op) {
  const uint64_t key = keyOf(op, op.getStream());
  return {reinterpret_cast<const char *>(&key), sizeof key};
}

class PlanEmitter {
 public:
  PlanEmitter(FuncOp function, const llvm::StringMap<std::string> &objects)
      : buffers_(function, plan_), objects_(objects) {}

  FailureOr<plan::Function> run(FuncOp function, ArrayRef<std::string> fetches) {
    if (failed(emit(*function.getBody(), *plan_.mutable_steps()))) return failure();
    DenseMap<StringRef, Value> named;
    for (NameOp name : function.getOps<NameOp>()) named[name.getLabel()] = name.getValue();
    for (const std::string &name : fetches) addPort(*plan_.add_fetches(), name, named.at(name));
    return std::move(plan_);
  }

 private:
  /// Whether the results of `op` are ready only after an await.
  static bool runsBeside(Operation *op) {
    auto total = dyn_cast<AllReduceOp>(op);
    return total ? total.getRing() != 0 : isa<AllStackOp>(op) && axisOf(op).has_value();
  }

  LogicalResult emit(llvm::iterator_range<Block::iterator> ops, Steps &steps) {
    SmallVector<Operation *> running;
    for (Operation &op : ops) {
      const llvm::SetVector<Value> used =
          isa<NameOp>(op) ? llvm::SetVector<Value>() : valuesUsedBy(&op);
      await(running, steps, [&](Operation *collective) {
        const auto isNeeded = [&](Value result) { return used.contains(result); };
        return llvm::any_of(collective->getResults(), isNeeded);
      });
      if (failed(emit(&op, steps))) return failure();
      if (runsBeside(&op)) running.push_back(&op);
    }
    await(running, steps, [](Operation *) { return true; });
    return success();
  }

  /// Waits for the running collectives that are `due`. Their memory stays alive till then.
  void await(SmallVector<Operation *> &running, Steps &steps,
             llvm::function_ref<bool(Operation *)> due) {
    llvm::erase_if(running, [&](Operation *op) {
      if (!due(op)) return false;
      plan::Step &step = *steps.Add();
      step.mutable_await();
      if (const std::optional<plan::Axis> axis = axisOf(op)) {
        *step.mutable_axis() = *axis;
        for (const Value input : op->getOperands()) *step.add_inputs() = buffers_.operandOf(input);
      } else {
        step.mutable_await()->set_ring(cast<AllReduceOp>(op).getRing());
      }
      for (const Value result : op->getResults()) *step.add_outputs() = buffers_.operandOf(result);
      return true;
    });
  }

  LogicalResult emit(Operation *op, Steps &steps) {
    if (emitData(op, steps)) return success();
    if (auto branch = dyn_cast<IfOp>(op)) return emitIf(branch, steps);
    if (auto loop = dyn_cast<WhileOp>(op)) return emitWhile(loop, steps);
    if (auto scan = dyn_cast<ScanOp>(op); scan && scan.getSums() == 0) return emitScan(scan, steps);
    if (auto loop = dyn_cast<MicroBatchesOp>(op)) return emitMicroBatches(loop, steps);
    plan::Step step;
    if (const std::optional<plan::Axis> axis = axisOf(op)) *step.mutable_axis() = *axis;
    if (auto launch = dyn_cast<LaunchOp>(op)) {
      if (failed(describeLaunch(launch, *step.mutable_launch(), steps))) return failure();
    } else {
      if (!describe(op, step)) return op->emitOpError("cannot be run; it has not been lowered");
      // These ops have read all of an input before they write to its result.
      for (const mlir::OpResult result : op->getResults()) {
        if (isa<RecvOp>(op) && result.hasOneUse() && arrivesInPlace(*result.user_begin())) {
          buffers_.assignInVariable(cast<InsertOp>(*result.user_begin()));
          continue;
        }
        const SmallVector<int64_t> own(isa<AllReduceOp, BroadcastOp, CheckIndicesOp>(op) ? 1 : 0,
                                       result.getResultNumber());
        buffers_.assignResult(result, own);
      }
    }
    step.set_algorithm(algorithmOf(op));
    step.set_source(sourceOf(op));
    for (const Value input : op->getOperands()) *step.add_inputs() = buffers_.operandOf(input);
    for (const Value output : op->getResults()) *step.add_outputs() = buffers_.operandOf(output);
    steps.Add(std::move(step));
    return success();
  }

  /// Handles the ops that compute nothing.
  bool emitData(Operation *op, Steps &steps) {
    if (isView(op)) {
      buffers_.assignView(op->getResult(0), op->getOperand(0), viewOffset(op));
    } else if (arrivesInPlace(op)) {
      buffers_.assignView(op->getResult(0), cast<InsertOp>(op).getTarget(), 0);
    } else if (auto feed = dyn_cast<FeedOp>(op)) {
      buffers_.assignNew(feed);
      addPort(*plan_.add_feeds(), feed.getLabel(), feed);
      plan_.mutable_feeds()->rbegin()->set_ragged(feed.getRagged());
    } else if (auto key = dyn_cast<RandomKeyOp>(op)) {
      buffers_.assignConstant(key, randomKey(key));
    } else if (auto array = dyn_cast<ArrayOp>(op)) {
      buffers_.assignConstant(array, array.getBytes());
    } else if (auto empty = dyn_cast<EmptyOp>(op)) {
      buffers_.assignNew(empty);
    } else if (auto read = dyn_cast<ReadOp>(op)) {
      if (!buffers_.assignRead(read))
        copy(buffers_.variableOf(op), buffers_.operandOf(read), steps);
    } else if (auto write = dyn_cast<WriteOp>(op)) {
      copy(buffers_.operandOf(write.getValue()), buffers_.variableOf(op), steps);
    } else if (isa<YieldOp>(op)) {
      for (mlir::OpOperand &yielded : op->getOpOperands())
        copy(buffers_.operandOf(yielded.get()), buffers_.destinationOf(yielded), steps);
    } else {
      return isa<NameOp>(op);
    }
    return true;
  }

  static void copy(const plan::Operand &from, const plan::Operand &to, Steps &steps) {
    if (from.buffer() == to.buffer() && from.offset() == to.offset()) return;
    plan::Step &step = *steps.Add();
    step.mutable_copy();
    *step.add_inputs() = from;
    *step.add_outputs() = to;
  }

  void addPort(plan::Port &port, StringRef name, Value value) {
    port.set_name(name.str());
    port.set_unused(value.use_empty());
    *port.mutable_operand() = buffers_.operandOf(value);
  }

  LogicalResult emitIf(IfOp op, Steps &steps) {
    for (const Value result : op.getOutputs()) buffers_.assignNew(result);
    plan::Step &step = *steps.Add();
    *step.add_inputs() = buffers_.operandOf(op.getCondition());
    plan::If &branch = *step.mutable_branch();
    return success(succeeded(emit(op.getThenRegion().front(), *branch.mutable_then_steps())) &&
                   succeeded(emit(op.getElseRegion().front(), *branch.mutable_else_steps())));
  }

  /// Each carried value stays in the memory of its result, to which each round copies the next.
  LogicalResult emitWhile(WhileOp op, Steps &steps) {
    Block &body = *op.getBody();
    SmallVector<plan::Operand> homes;
    for (auto [argument, result] : llvm::zip_equal(body.getArguments(), op.getOutputs())) {
      buffers_.assignNew(result);
      buffers_.assignView(argument, result, 0);
      homes.push_back(buffers_.operandOf(result));
    }
    homes.push_back(buffers_.addSpare(op.getCondition().getType()));
    for (auto [first, home] : llvm::zip_equal(op.getOperands(), homes))
      copy(buffers_.operandOf(first), home, steps);
    plan::Step &step = *steps.Add();
    step.set_source(sourceOf(op));
    *step.add_inputs() = homes.back();
    for (const Value input : valuesUsedBy(op)) *step.add_inputs() = buffers_.operandOf(input);
    step.mutable_outputs()->Add(homes.begin(), homes.end());
    Steps &round = *step.mutable_loop()->mutable_body();
    if (failed(emit(body.without_terminator(), round))) return failure();

    SmallVector<plan::Operand> next;
    for (auto [value, home] : llvm::zip_equal(body.back().getOperands(), homes)) {
      plan::Operand &from = next.emplace_back(buffers_.operandOf(value));
      const auto holds = [&](const plan::Operand &other) {
        return other.buffer() == from.buffer();
      };
      if (holds(home) || llvm::none_of(homes, holds)) continue;
      // One carried value becomes another, and so must be saved before it is overwritten.
      const plan::Operand spare = buffers_.addSpare(value.getType());
      copy(std::exchange(from, spare), spare, round);
    }
    for (auto [from, home] : llvm::zip_equal(next, homes)) copy(from, home, round);
    return success();
  }

  LogicalResult emitScan(ScanOp op, Steps &steps) {
    plan::Step &step = *steps.Add();
    step.set_source(sourceOf(op));
    for (const Value input : valuesUsedBy(op)) *step.add_inputs() = buffers_.operandOf(input);
    plan::Scan &scan = *step.mutable_scan();
    *scan.mutable_steps() = passes::toPlan(Extent::of(op.getSteps()));
    scan.set_reverse(op.getReverse());
    const auto addSlice = [&](uint32_t window, Value whole) {
      plan::Scan::Slice &slice = *scan.add_slices();
      slice.set_window(window);
      *slice.mutable_whole() = buffers_.operandOf(whole);
    };
    Block &body = *op.getBody();
    for (mlir::OpOperand &yielded : body.back().getOpOperands()) {
      const unsigned number = yielded.getOperandNumber();
      const Value result = op->getResult(number);
      buffers_.assignNew(result);
      *step.add_outputs() = buffers_.operandOf(result);
      if (number >= op.getInitial().size()) {
        addSlice(buffers_.addWindow(yielded), result);
        continue;
      }
      plan::Scan::Carry &carry = *scan.add_carries();
      carry.set_before(buffers_.assignWindow(body.getArgument(number)));
      carry.set_after(buffers_.addWindow(yielded));
      *carry.mutable_initial() = buffers_.operandOf(op.getInitial()[number]);
      *carry.mutable_result() = buffers_.operandOf(result);
      *step.add_outputs() = *carry.mutable_spare() = buffers_.addSpare(result.getType());
    }
    for (auto [slice, sequence] : llvm::zip_equal(op.getSliceArguments(), op.getSequences()))
      addSlice(buffers_.assignWindow(cast<mlir::BlockArgument>(slice)), sequence);
    return emit(body, *scan.mutable_body());
  }

  LogicalResult emitMicroBatches(MicroBatchesOp op, Steps &steps) {
    plan::Step &step = *steps.Add();
    for (const Value input : valuesUsedBy(op)) *step.add_inputs() = buffers_.operandOf(input);
    plan::MicroBatches &parts = *step.mutable_micro_batches();
    parts.set_count(op.getCountAttr().getInt());
    parts.set_in_flight(op.getInFlightAttr().getInt());
    parts.set_largest(static_cast<int64_t>(op.getLargest().value_or(0)));
    parts.set_first_buffer(plan_.buffers_size());
    Block &body = *op.getBody();
    for (auto [samples, whole] : llvm::zip_equal(body.getArguments(), op.getInputs())) {
      if (samples.use_empty()) continue;
      plan::Scan::Slice &slice = *parts.add_slices();
      slice.set_window(buffers_.assignWindow(samples));
      *slice.mutable_whole() = buffers_.operandOf(whole);
      // A micro-batch may begin anywhere, but kernels expect aligned operands.
      const plan::Operand window = buffers_.operandOf(samples);
      buffers_.assignNew(samples);
      copy(window, buffers_.operandOf(samples), *parts.mutable_forward());
    }
    const Block::iterator turn = (*body.getOps<TurnOp>().begin())->getIterator();
    if (failed(emit({body.begin(), turn}, *parts.mutable_forward()))) return failure();
    const auto endOfForward = static_cast<uint32_t>(plan_.buffers_size());
    if (failed(emit({std::next(turn), body.end()}, *parts.mutable_backward()))) return failure();
    parts.set_end_buffer(plan_.buffers_size());

    llvm::SetVector<uint32_t> kept;
    for (Operation &user : llvm::make_range(turn, body.end())) {
      for (const Value value : valuesUsedBy(&user)) {
        const uint32_t buffer = buffers_.operandOf(value).buffer();
        if (buffer >= parts.first_buffer() && buffer < endOfForward && kept.insert(buffer) &&
            plan_.buffers(static_cast<int>(buffer)).storage_case() == plan::Buffer::STORAGE_NOT_SET)
          *parts.add_kept() = buffers_.bytesIn(buffer);
      }
    }
    return success();
  }

  LogicalResult describeLaunch(LaunchOp op, plan::Launch &launch, Steps &steps) {
    const StringRef name = op.getKernel().getLeafReference().getValue();
    const auto object = objects_.find(name);
    if (object == objects_.end()) return op.emitOpError("calls a kernel that does not exist");
    const auto [number, isNew] = kernels_.try_emplace(name, plan_.kernels_size());
    if (isNew) {
      plan::Kernel &kernel = *plan_.add_kernels();
      kernel.set_name(name.str());
      kernel.set_object(object->second);
    }
    launch.set_kernel(number->second);
    for (const StringRef size : op.getSizes().getAsValueRange<mlir::StringAttr>()) {
      *launch.add_sizes() = passes::toPlan(Extent::of(size));
    }
    *launch.mutable_range() = passes::toPlan(Extent::of(op.getRange()));
    *launch.mutable_work() = passes::toPlan(Extent::of(op.getWork()));
    *launch.mutable_flops() = passes::toPlan(flopsOf(op));
    if (const auto limit = op->getAttrOfType<mlir::IntegerAttr>(kCallLimitAttr))
      launch.set_call_limit(limit.getInt());
    if (const auto grid = op->getAttrOfType<mlir::DictionaryAttr>(kGridAttr))
      *launch.mutable_grid() = toPlan(grid);

    for (const mlir::OpResult result : op->getResults()) {
      const Attribute store = op.getStores()[result.getResultNumber()];
      if (const auto list = dyn_cast<mlir::ArrayAttr>(store)) {
        buffers_.assignResult(result,
                              llvm::map_to_vector(list.getAsRange<mlir::IntegerAttr>(),
                                                  [](auto entry) { return entry.getInt(); }));
      } else if (const auto target = dyn_cast<mlir::IntegerAttr>(store)) {
        buffers_.assignResult(result, target.getInt());
        copy(buffers_.operandOf(op.getInputs()[target.getInt()]), buffers_.operandOf(result),
             steps);
      } else {
        buffers_.assignResult(result);
        plan::Launch::Partial &partial = *launch.add_partials();
        partial.set_output(result.getResultNumber());
        const StringRef kind = cast<mlir::StringAttr>(store).getValue();
        partial.set_reduction(toPlan(symbolizeReduction(kind).value_or(Reduction::Sum)));
      }
    }
    return success();
  }

  static void describeConvolution(Operation *op, plan::Convolution::Kind kind, plan::Step &step) {
    const auto window = op->getAttrOfType<WindowAttr>("window");
    plan::Convolution &convolution = *step.mutable_convolution();
    convolution.set_kind(kind);
    for (const unsigned axis : {0U, 1U}) {
      convolution.add_strides(window.getStrides()[axis]);
      convolution.add_padding(window.getPadding()[axis]);
      convolution.add_dilations(window.getDilations()[axis]);
    }
  }

  template <typename Op>
  static void describeExchange(Op op, plan::Exchange &exchange) {
    auto peer =
        op->template getParentOfType<ModuleOp>().template lookupSymbol<RoleOp>(op.getPeer());
    exchange.set_tag(payloadName(op.getPayloads()[0]).str());
    exchange.set_begin(static_cast<int>(peer.getBegin()));
    exchange.set_end(static_cast<int>(peer.getEnd()));
    describeSparse(op, exchange);
  }

  /// Sets the action for an op that the runtime itself carries out.
  static bool describe(Operation *op, plan::Step &step) {
    if (const std::optional<plan::HandOver> way = handOverOf(op)) {
      *step.mutable_hand_over() = *way;
      return true;
    }
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](MatmulOp matmul) {
          step.mutable_matmul()->set_transpose_lhs(matmul.getTransposeLhs());
          step.mutable_matmul()->set_transpose_rhs(matmul.getTransposeRhs());
        })
        .Case([&](Conv2dOp) { describeConvolution(op, plan::Convolution::FORWARD, step); })
        .Case([&](Conv2dGradInputOp) {
          describeConvolution(op, plan::Convolution::GRAD_INPUT, step);
        })
        .Case([&](Conv2dGradFilterOp) {
          describeConvolution(op, plan::Convolution::GRAD_FILTER, step);
        })
        .Case([&](CudnnConvOp call) {
          describeConvolution(op, static_cast<plan::Convolution::Kind>(call.getKind()), step);
        })
        .Case([&](CublasLinearOp call) { step.mutable_matmul()->set_relu(call.getRelu()); })
        .Case([&](CheckIndicesOp check) {
          plan::CheckIndices &action = *step.mutable_check_indices();
          action.set_what(check.getWhat().str());
          action.set_limit(check.getLimitAttr().getInt());
          if (check.getIgnoreAttr()) action.set_ignore(check.getIgnoreAttr().getInt());
        })
        .Case<AttentionOp, AttentionGradOp>([&](auto attention) {
          plan::Attention &action = *step.mutable_attention();
          action.set_heads(attention.getHeadsAttr().getInt());
          action.set_causal(attention.getCausal());
          action.set_dropout(static_cast<float>(attention.getDropout()));
          action.set_gradient(isa<AttentionGradOp>(op));
          if (const auto heads = op->getAttrOfType<mlir::DenseI64ArrayAttr>(kHeadsAttr)) {
            action.set_all_heads(heads[0]);
            action.set_parts(heads[1]);
          }
        })
        .Case([&](CallOp call) {
          step.mutable_call()->set_function(call.getFunctionAttr().getInt());
        })
        .Case([&](MergeRowsOp) { step.mutable_merge_rows(); })
        .Case([&](AllReduceOp total) {
          step.mutable_all_reduce()->set_reduction(toPlan(total.getKind()));
          step.mutable_all_reduce()->set_ring(total.getRing());
          step.mutable_all_reduce()->set_half(total.getHalf());
        })
        .Case([&](OpenRingOp open) {
          step.mutable_open_ring()->set_ring(open.getRing());
          for (const int64_t rank : open.getRanks().value_or(ArrayRef<int64_t>()))
            step.mutable_open_ring()->add_ranks(static_cast<int>(rank));
        })
        .Case([&](BarrierOp) { step.mutable_barrier(); })
        .Case([&](ReduceScatterOp) { step.mutable_reduce_scatter(); })
        .Case([&](MakeTableOp make) { *step.mutable_make_table() = passes::toPlan(make); })
        .Case([&](LookupOp lookup) { *step.mutable_lookup() = passes::toPlan(lookup); })
        .Case([&](StoreOp store) { *step.mutable_store() = passes::toPlan(store); })
        .Case([&](TreeSampleOp sample) {
          plan::TreeSample &action = *step.mutable_tree_sample();
          action.mutable_sizes()->Add(sample.getSizes().begin(), sample.getSizes().end());
          action.mutable_others()->Add(sample.getOthers().begin(), sample.getOthers().end());
        })
        .Case([&](SortOp sort) { step.mutable_sort()->set_descending(sort.getDescending()); })
        .Case([&](SegmentOp segment) {
          step.mutable_segment()->set_reduction(toPlan(segment.getKind()));
        })
        .Case([&](CumulateOp cumulate) {
          step.mutable_cumulate()->set_kind(static_cast<plan::Cumulate::Kind>(cumulate.getKind()));
          step.mutable_cumulate()->set_dim(static_cast<int>(cumulate.getDim()));
          step.mutable_cumulate()->set_reverse(cumulate.getReverse());
        })
        .Case([&](TopKOp) { step.mutable_top_k(); })
        .Case([&](AllStackOp) { step.mutable_all_stack(); })
        .Case([&](BroadcastOp) { step.mutable_broadcast(); })
        .Case([&](AllGatherOp) { step.mutable_all_gather(); })
        .Case([&](SendOp send) { describeExchange(send, *step.mutable_send()); })
        .Case([&](RecvOp recv) { describeExchange(recv, *step.mutable_recv()); });
    return step.action_case() != plan::Step::ACTION_NOT_SET;
  }

  plan::Function plan_;
  BufferAssignment buffers_;
  const llvm::StringMap<std::string> &objects_;
  llvm::StringMap<int> kernels_;
};

}  // namespace

FailureOr<plan::Function> emitPlan(FuncOp function, ArrayRef<std::string> fetches,
                                   const llvm::StringMap<std::string> &objects) {
  return PlanEmitter(function, objects).run(function, fetches);
}

}  // namespace fleet::passes
