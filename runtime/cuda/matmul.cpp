// Matrix products by cuBLASLt. Its matrices are column-major, so it is asked for C' = B' A'.

#include "runtime/base/fail.h"
#include "runtime/cuda/steps.h"
#include "runtime/kernels/convention.h"

namespace fleet::runtime::cuda {
namespace {

/// The workspace that NVIDIA recommends for its latest GPUs.
constexpr std::size_t kMostScratchBytes = std::size_t{32} << 20;
constexpr int kMostAlgorithms = 4;

cudaDataType cublasTypeOf(const plan::Operand &operand) {
  if (operand.dtype() == plan::BFLOAT16) return CUDA_R_16BF;
  return operand.dtype() == plan::FLOAT16 ? CUDA_R_16F : CUDA_R_32F;
}

/// A product by the best algorithm that cuBLASLt suggests and then accepts. If no algorithm has the
/// bias as an epilogue, a kernel adds the bias to the plain product.
class Matmul {
 public:
  Matmul(Gpu &gpu, const PlacedStep &placed, bool tf32)
      : gpu_(gpu),
        handle_(gpu.cublasHandle()),
        doing_("multiply the matrices at " + placed.step.source()) {
    const cudaDataType type = cublasTypeOf(placed.step.inputs(0));
    first_ = describe(placed.inputs[1], type);
    second_ = describe(placed.inputs[0], type);
    result_ = describe(placed.outputs[0], type);

    const plan::Matmul &matmul = placed.step.matmul();
    const cublasComputeType_t sums =
        tf32 && type == CUDA_R_32F ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    check(cublas().cublasLtMatmulDescInit_internal(&product_, sizeof product_, sums, CUDA_R_32F),
          doing_);
    set(CUBLASLT_MATMUL_DESC_TRANSA, matmul.transpose_rhs() ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, matmul.transpose_lhs() ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (placed.inputs.size() > 2) {
      hasEpilogue_ = true;
      biasArguments_ = {addressOf(result_.data), addressOf(placed.inputs[2].bytes.data()),
                        placed.outputs[0].as<float>().size(), placed.inputs[2].as<float>().size(),
                        matmul.relu() ? 1U : 0U};
      set(CUBLASLT_MATMUL_DESC_EPILOGUE,
          matmul.relu() ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, addressOf(placed.inputs[2].bytes.data()));
    }
    suggest();
    findAlgorithm();
    scratchBytes_ = algorithms_.front().workspaceSize;
  }

  [[nodiscard]] std::size_t scratchBytes() const { return scratchBytes_; }

  void operator()(const StreamResources &resources) {
    cublasStatus_t status = multiply(resources);
    // cuBLASLt refuses an algorithm before it starts any work.
    for (; status == CUBLAS_STATUS_NOT_SUPPORTED; status = multiply(resources)) {
      algorithms_.erase(algorithms_.begin());
      findAlgorithm();
    }
    check(status, doing_);
    if (hasEpilogue_ || biasArguments_.empty()) return;
    const std::uint64_t elements = biasArguments_[2];
    launch(gpu_.builtin("add_bias"), {divideUp(elements, kThreadsPerBlock)}, biasArguments_,
           resources.stream);
  }

 private:
  struct Matrix {
    std::byte *data = nullptr;
    std::uint32_t alignment = 0;  ///< Of every matrix of the stack.
    cublasLtMatrixLayoutOpaque_t layout{};
  };

  [[nodiscard]] Matrix describe(const View &view, cudaDataType type) const {
    Matrix matrix{.data = view.bytes.data()};
    const auto [stack, rows, columns] = view.around(view.shape.size() - 2);
    check(cublas().cublasLtMatrixLayoutInit_internal(&matrix.layout, sizeof matrix.layout, type,
                                                     columns, rows, columns),
          doing_);
    matrix.alignment = alignmentOf(matrix.data);
    if (stack == 1) return matrix;
    const auto state = [&](cublasLtMatrixLayoutAttribute_t name, auto value) {
      check(cublas().cublasLtMatrixLayoutSetAttribute(&matrix.layout, name, &value, sizeof value),
            doing_);
    };
    if (!std::in_range<std::int32_t>(stack)) fail("cannot {}: there are over 2^31 of them", doing_);
    state(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(stack));
    state(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, rows * columns);
    matrix.alignment =
        std::min(matrix.alignment, alignmentOf(matrix.data + view.bytes.size() / stack));
    return matrix;
  }

  template <typename T>
  void set(cublasLtMatmulDescAttributes_t name, T value) {
    check(cublas().cublasLtMatmulDescSetAttribute(&product_, name, &value, sizeof value), doing_);
  }

  /// Asks for the algorithms that fit in the scratch memory.
  void suggest() {
    cublasLtMatmulPreferenceOpaque_t wishes{};
    check(cublas().cublasLtMatmulPreferenceInit_internal(&wishes, sizeof wishes), doing_);
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      check(cublas().cublasLtMatmulPreferenceSetAttribute(&wishes, name, &value, sizeof value),
            doing_);
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, scratchBytes_);
    // A sum that is cut into parts keeps them in f32, and adds them in a fixed order.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, first_.alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, second_.alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, result_.alignment);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, result_.alignment);
    int found = 0;
    algorithms_.resize(kMostAlgorithms);
    const cublasStatus_t status = cublas().cublasLtMatmulAlgoGetHeuristic(
        handle_, &product_, &first_.layout, &second_.layout, &result_.layout, &result_.layout,
        &wishes, kMostAlgorithms, algorithms_.data(), &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status, doing_);
    algorithms_.resize(status == CUBLAS_STATUS_SUCCESS ? found : 0);
  }

  /// Leaves a usable algorithm at the front, at the price of the epilogue if need be.
  void findAlgorithm() {
    std::erase_if(algorithms_, [&](const cublasLtMatmulHeuristicResult_t &each) {
      return each.state != CUBLAS_STATUS_SUCCESS || each.workspaceSize > scratchBytes_;
    });
    if (!algorithms_.empty()) return;
    if (!hasEpilogue_) fail("cannot {}: cuBLASLt has no algorithm for them", doing_);
    hasEpilogue_ = false;
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT);
    suggest();
    findAlgorithm();
  }

  cublasStatus_t multiply(const StreamResources &resources) {
    const float one = 1;
    const float zero = 0;
    return cublas().cublasLtMatmul(
        handle_, &product_, &one, first_.data, &first_.layout, second_.data, &second_.layout, &zero,
        result_.data, &result_.layout, result_.data, &result_.layout, &algorithms_.front().algo,
        resources.scratch, scratchBytes_, resources.stream);
  }

  Gpu &gpu_;
  cublasLtHandle_t handle_;
  std::string doing_;
  Matrix first_, second_, result_;
  cublasLtMatmulDescOpaque_t product_{};
  std::size_t scratchBytes_ = kMostScratchBytes;
  /// The algorithms that cuBLASLt has not refused yet, best first.
  std::vector<cublasLtMatmulHeuristicResult_t> algorithms_;
  bool hasEpilogue_ = false;
  std::vector<std::uint64_t> biasArguments_;  ///< The arguments of `add_bias`, if there is a bias.
};

}  // namespace

Work bindMatmul(Gpu &gpu, const PlacedStep &placed, const plan::Gpu &settings) {
  const Matmul matmul(gpu, placed, settings.tf32());
  return {matmul, matmul.scratchBytes()};
}

}  // namespace fleet::runtime::cuda
