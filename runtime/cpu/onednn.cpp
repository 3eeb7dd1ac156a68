// oneDNN's convolutions, and its products of bfloat16 and of stacks.

#include "runtime/cpu/onednn.h"

#include "runtime/base/fail.h"
#include "runtime/cpu/algorithms.h"

namespace fleet::runtime {
namespace {

using dnnl::memory;
using Format = memory::format_tag;

memory::data_type typeOf(const plan::Operand &operand) {
  return operand.dtype() == plan::BFLOAT16 ? memory::data_type::bf16 : memory::data_type::f32;
}

class OneDnnMatmul {
 public:
  explicit OneDnnMatmul(const BoundStep &bound)
      : scratch_(bound.scratch), element_(typeOf(bound.step.inputs(0))) {
    const memory lhs = matrix(bound.inputs[0], bound.step.matmul().transpose_lhs());
    const memory rhs = matrix(bound.inputs[1], bound.step.matmul().transpose_rhs());
    const memory result = matrix(bound.outputs[0], false);
    const auto chosen = describePrimitive<dnnl::matmul>(
        engine_, std::tuple(lhs.get_desc(), rhs.get_desc(), result.get_desc()));
    primitive_ = dnnl::matmul(chosen);
    scratch_.reserve(chosen.scratchpad_desc().get_size());
    scratchpad_ = memory(chosen.scratchpad_desc(), engine_, DNNL_MEMORY_NONE);
    arguments_ = {{DNNL_ARG_SRC, lhs},
                  {DNNL_ARG_WEIGHTS, rhs},
                  {DNNL_ARG_DST, result},
                  {DNNL_ARG_SCRATCHPAD, scratchpad_}};
  }

  void operator()(const Peers & /*peers*/) {
    scratchpad_.set_data_handle(scratch_.data());
    primitive_.execute(stream_, arguments_);
    stream_.wait();
  }

 private:
  [[nodiscard]] memory matrix(const View &view, bool transposed) const {
    const auto [stack, rows, columns] = view.around(view.shape.size() - 2);
    memory::dims sizes = {transposed ? columns : rows, transposed ? rows : columns};
    if (view.shape.size() == 2)
      return {{sizes, element_, transposed ? Format::ba : Format::ab}, engine_, view.bytes.data()};
    sizes.insert(sizes.begin(), stack);
    return {{sizes, element_, transposed ? Format::acb : Format::abc}, engine_, view.bytes.data()};
  }

  Scratch &scratch_;
  memory::data_type element_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  memory scratchpad_;
  dnnl::matmul primitive_;
  std::unordered_map<int, memory> arguments_;
};

class Convolution {
 public:
  explicit Convolution(const BoundStep &bound)
      : scratch_(bound.scratch), element_(typeOf(bound.step.inputs(0))) {
    const plan::Convolution &window = bound.step.convolution();
    const bool forward = window.kind() == plan::Convolution::FORWARD;
    const bool toInput = window.kind() == plan::Convolution::GRAD_INPUT;
    writesFilter_ = !forward && !toInput;
    const View &result = bound.outputs[0];
    const memory input = images(toInput ? result : bound.inputs[0]);
    const memory output = images(forward ? result : bound.inputs[toInput ? 0 : 1]);
    const View &filter = writesFilter_ ? result : bound.inputs[1];
    const memory::data_type weights = writesFilter_ ? memory::data_type::f32 : element_;
    memory::dims sizes = filter.shape;
    const std::int64_t groups = (toInput ? result : bound.inputs[0]).shape[3] / sizes[1];
    if (groups > 1) sizes = {groups, sizes[0] / groups, sizes[1], sizes[2], sizes[3]};
    filter_ = memory({sizes, weights, groups > 1 ? Format::goihw : Format::oihw}, engine_,
                     filter.bytes.data());

    const memory::dims strides(window.strides().begin(), window.strides().end());
    const memory::dims padding(window.padding().begin(), window.padding().end());
    const memory::dims gaps = {window.dilations(0) - 1, window.dilations(1) - 1};
    const auto operation = [&](memory::data_type type) {
      return std::tuple(dnnl::algorithm::convolution_direct, input.get_desc(),
                        memory::desc(sizes, type, Format::any), output.get_desc(), strides, gaps,
                        padding, padding);
    };
    const auto hint = describePrimitive<dnnl::convolution_forward>(
        engine_,
        std::tuple_cat(std::tuple(dnnl::prop_kind::forward_training), operation(element_)));
    if (forward) {
      arguments_ = {{DNNL_ARG_SRC, input}, {DNNL_ARG_DST, output}};
      prepare(hint, hint.weights_desc());
    } else if (toInput) {
      arguments_ = {{DNNL_ARG_DIFF_SRC, input}, {DNNL_ARG_DIFF_DST, output}};
      const auto chosen =
          describePrimitive<dnnl::convolution_backward_data>(engine_, operation(weights), hint);
      prepare(chosen, chosen.weights_desc());
    } else {
      arguments_ = {{DNNL_ARG_SRC, input}, {DNNL_ARG_DIFF_DST, output}};
      const auto chosen =
          describePrimitive<dnnl::convolution_backward_weights>(engine_, operation(weights), hint);
      prepare(chosen, chosen.diff_weights_desc());
      // On AMX, oneDNN 2.6 leaves its partial sums unset for the taps that only ever meet padding.
      if (element_ == memory::data_type::bf16 &&
          bound.inputs[0].shape[1] <= (gaps[0] + 1) * filter.shape[2])
        clearedBytes_ = packedBytes_ + chosen.scratchpad_desc().get_size();
    }
  }

  void operator()(const Peers & /*peers*/) {
    std::fill_n(scratch_.data(), clearedBytes_, std::byte{0});
    packed_.set_data_handle(scratch_.data());
    scratchpad_.set_data_handle(scratch_.data() + packedBytes_);
    if (!writesFilter_) reorder_.execute(stream_, filter_, packed_);
    primitive_.execute(stream_, arguments_);
    if (writesFilter_) reorder_.execute(stream_, packed_, filter_);
    stream_.wait();
  }

 private:
  [[nodiscard]] memory images(const View &view) const {
    const Shape &nhwc = view.shape;
    return {
        {{nhwc[0], nhwc[3], nhwc[1], nhwc[2]}, element_, Format::nhwc}, engine_, view.bytes.data()};
  }

  /// The filter goes through the scratch memory, in the layout that the primitive likes.
  void prepare(const dnnl::primitive_desc &chosen, const memory::desc &packed) {
    primitive_ = dnnl::primitive(chosen);
    packedBytes_ = Scratch::align(packed.get_size());
    scratch_.reserve(packedBytes_ + chosen.scratchpad_desc().get_size());
    packed_ = memory(packed, engine_, DNNL_MEMORY_NONE);
    scratchpad_ = memory(chosen.scratchpad_desc(), engine_, DNNL_MEMORY_NONE);
    arguments_[writesFilter_ ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS] = packed_;
    arguments_[DNNL_ARG_SCRATCHPAD] = scratchpad_;
    reorder_ = writesFilter_ ? dnnl::reorder(packed_, filter_) : dnnl::reorder(filter_, packed_);
  }

  Scratch &scratch_;
  memory::data_type element_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  bool writesFilter_ = false;
  std::size_t packedBytes_ = 0, clearedBytes_ = 0;
  memory filter_, packed_, scratchpad_;
  dnnl::primitive primitive_;
  dnnl::reorder reorder_;
  std::unordered_map<int, memory> arguments_;
};

}  // namespace

Action bindOneDnnMatmul(const BoundStep &bound) { return OneDnnMatmul(bound); }

Action bindOneDnnConvolution(const BoundStep &bound) {
  try {
    return Convolution(bound);
  } catch (const dnnl::error &error) {
    fail("oneDNN cannot run the convolution at {}: {}", bound.step.source(), error.what());
  }
}

}  // namespace fleet::runtime
