// Stands in for cuBLASLt: column-major matrix products, computed on the host.

#include <cublasLt.h>

#include <algorithm>
#include <array>

#include "tests/runtime/cuda/standins/library.h"

struct cublasLtContext {
  int device;
};

namespace fleet::standin {
namespace {

constexpr std::uint32_t kInitialized = 0xb1a5'0001;
constexpr std::uint64_t kWorkspaceBytes = 4096;
constexpr std::uint32_t kWidestAccess = 16;

/// The values of FLEET_STANDIN_CUBLAS_REFUSES.
enum Refusal { kNothing, kSuggestingEpilogues, kRunningEpilogues, kRunningTheBest, kSuggestingAny };

bool refuses(Refusal what) { return setting("FLEET_STANDIN_CUBLAS_REFUSES", kNothing) == what; }

// The contents of the opaque structs.

struct Layout {
  std::uint32_t mark = kInitialized;
  Format format;
  std::int64_t rows, columns, leading;
  std::int64_t stack = 1, apart = 0;

  bool operator==(const Layout &) const = default;
  Range range(const void *data) const {
    return {data, ((stack - 1) * apart + (columns - 1) * leading + rows) * sizeOf(format)};
  }
  std::int64_t bytesBefore(std::int64_t matrix) const { return matrix * apart * sizeOf(format); }
};

struct Operation {
  std::uint32_t mark = kInitialized;
  bool tf32;
  std::int32_t transA = CUBLAS_OP_N, transB = CUBLAS_OP_N;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void *bias = nullptr;
};

struct Preference {
  std::uint32_t mark = kInitialized;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::uint64_t workspace = 0;
  std::array<std::uint32_t, 4> alignments = {256, 256, 256, 256};  ///< Of A, B, C and D.
};

struct Algorithm {
  std::uint32_t mark = kInitialized;
  std::uint32_t biasAlignment;
  std::size_t problem;  ///< A hash.
  Preference promised;
  int rank = 0;
};

template <typename Contents, typename Opaque>
cublasStatus_t pack(const Contents &contents, Opaque *opaque, std::size_t size = sizeof(Opaque)) {
  static_assert(sizeof(Contents) <= sizeof(Opaque));
  expect(opaque && size >= sizeof(Opaque), "cuBLASLt: a descriptor is null or too small");
  std::memcpy(opaque->data, &contents, sizeof contents);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Contents, typename Opaque>
Contents unpack(const Opaque *opaque, std::string_view what) {
  Contents contents{};
  if (opaque) std::memcpy(static_cast<void *>(&contents), opaque->data, sizeof contents);
  expect(opaque && contents.mark == kInitialized, "cuBLASLt: {} is not initialized", what);
  return contents;
}

template <typename T>
void assign(T &field, int attribute, const void *value, std::size_t bytes) {
  expect(value && bytes == sizeof(T), "cuBLASLt: attribute {} takes {} bytes, not {}", attribute,
         sizeof(T), bytes);
  field = *static_cast<const T *>(value);
}

void checkHandle(cublasLtHandle_t handle) {
  expect(handle && handle->device == currentDevice(),
         "cuBLASLt: the handle was not made for the current device");
}

/// D = epilogue(alpha op(A) op(B) + beta C)
struct Problem {
  Problem(cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t layoutA,
          cublasLtMatrixLayout_t layoutB, cublasLtMatrixLayout_t layoutC,
          cublasLtMatrixLayout_t layoutD)
      : op(unpack<Operation>(operation, "the operation")),
        a(unpack<Layout>(layoutA, "A's layout")),
        b(unpack<Layout>(layoutB, "B's layout")),
        c(unpack<Layout>(layoutC, "C's layout")),
        d(unpack<Layout>(layoutD, "D's layout")),
        m(op.transA ? a.columns : a.rows),
        n(op.transB ? b.rows : b.columns),
        k(op.transA ? a.rows : a.columns) {
    expect((op.transB ? b.columns : b.rows) == k && c.rows == m && c.columns == n && d.rows == m &&
               d.columns == n,
           "cuBLASLt: A {}x{}, B {}x{}, C {}x{} and D {}x{} do not fit {}", a.rows, a.columns,
           b.rows, b.columns, c.rows, c.columns, d.rows, d.columns, str());
    expect(a.stack == d.stack && b.stack == d.stack && c.stack == d.stack &&
               (d.stack == 1 || d.apart >= d.leading * d.columns),
           "cuBLASLt: the stacks differ in their counts, or D's matrices overlap");
    expect(a.format == b.format && c.format == d.format &&
               (d.format == a.format || d.format == Format::F32) &&
               (!op.tf32 || a.format == Format::F32),
           "cuBLASLt: B in {} and C in {} are not supported in {}", nameOf(b.format),
           nameOf(c.format), str());
  }

  bool hasBias() const { return (op.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0; }
  bool hasRelu() const { return (op.epilogue & CUBLASLT_EPILOGUE_RELU) != 0; }

  std::string str() const {
    return fmt::format("m={} n={} k={} trans={}{} in={} out={} compute={} epilogue={}", m, n, k,
                       "NT"[op.transA], "NT"[op.transB], nameOf(a.format), nameOf(d.format),
                       op.tf32 ? "tf32" : "f32",
                       hasRelu()   ? "relu_bias"
                       : hasBias() ? "bias"
                                   : "none");
  }

  std::size_t hash() const {
    return std::hash<std::string>()(fmt::format("{} {} {} {} {} {}", str(), a.leading, b.leading,
                                                c.leading, d.leading, currentDevice()));
  }

  float input(const Layout &layout, bool transposed, const void *data, std::int64_t row,
              std::int64_t column) const {
    if (transposed) std::swap(row, column);
    const float value = load(layout.format, data, column * layout.leading + row);
    return op.tf32 ? roundToTf32(value) : value;
  }

  void compute(float alpha, const void *dataA, const void *dataB, float beta, const void *dataC,
               void *dataD) const {
    std::vector<float> left(m * k);
    for (std::int64_t l = 0; l < k; ++l) {
      for (std::int64_t i = 0; i < m; ++i) left[l * m + i] = input(a, op.transA, dataA, i, l);
    }
    for (std::int64_t j = 0; j < n; ++j) {
      std::vector<double> sums(m);
      for (std::int64_t l = 0; l < k; ++l) {
        addScaled(sums.data(), input(b, op.transB, dataB, l, j), &left[l * m], m);
      }
      for (std::int64_t i = 0; i < m; ++i) {
        double value = alpha * sums[i];
        if (beta != 0) value += beta * load(c.format, dataC, j * c.leading + i);
        if (hasBias()) value += load(d.format, op.bias, i);
        store(d.format, dataD, j * d.leading + i, hasRelu() ? std::max(value, 0.0) : value);
      }
    }
  }

  Operation op;
  Layout a, b, c, d;
  std::int64_t m, n, k;
};

}  // namespace
}  // namespace fleet::standin

using namespace fleet::standin;

size_t cublasLtGetVersion() { return setting("FLEET_STANDIN_CUBLAS_VERSION", CUBLAS_VERSION); }

const char *cublasLtGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? "success" : "an error of the stand-in for cuBLASLt";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
  *handle = new cublasLtContext{currentDevice()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  checkHandle(handle);
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t size,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t leading) {
  expect(type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF,
         "cuBLASLt: data type {} is not supported", int{type});
  const Layout contents{.format = type == CUDA_R_32F   ? Format::F32
                                  : type == CUDA_R_16F ? Format::F16
                                                       : Format::Bf16,
                        .rows = static_cast<std::int64_t>(rows),
                        .columns = static_cast<std::int64_t>(columns),
                        .leading = leading};
  expect(contents.rows > 0 && contents.columns > 0 && leading >= contents.rows,
         "cuBLASLt: a {}x{} matrix with leading dimension {} is empty or overlaps itself", rows,
         columns, leading);
  return pack(contents, layout, size);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void *value, size_t bytes) {
  auto contents = unpack<Layout>(layout, "the layout");
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT && bytes == sizeof(std::int32_t)) {
    contents.stack = *static_cast<const std::int32_t *>(value);
  } else {
    expect(name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET && bytes == sizeof(std::int64_t),
           "cuBLASLt: a layout has no attribute {} of {} bytes", int{name}, bytes);
    contents.apart = *static_cast<const std::int64_t *>(value);
  }
  return pack(contents, layout, sizeof *layout);
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, size_t size,
                                               cublasComputeType_t compute, cudaDataType_t scale) {
  const bool tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  expect((tf32 || compute == CUBLAS_COMPUTE_32F) && scale == CUDA_R_32F,
         "cuBLASLt: compute type {} with scale type {} is not supported", int{compute}, int{scale});
  return pack(Operation{.tf32 = tf32}, operation, size);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
  auto op = unpack<Operation>(operation, "the operation");
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA || attribute == CUBLASLT_MATMUL_DESC_TRANSB) {
    std::int32_t &trans = attribute == CUBLASLT_MATMUL_DESC_TRANSA ? op.transA : op.transB;
    assign(trans, attribute, value, bytes);
    expect(trans == CUBLAS_OP_N || trans == CUBLAS_OP_T, "cuBLASLt: {} is no transposition", trans);
  } else if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) {
    assign(op.epilogue, attribute, value, bytes);
    expect(op.epilogue == CUBLASLT_EPILOGUE_DEFAULT || op.epilogue == CUBLASLT_EPILOGUE_BIAS ||
               op.epilogue == CUBLASLT_EPILOGUE_RELU_BIAS,
           "cuBLASLt: epilogue {} has no stand-in", op.epilogue);
  } else {
    expect(attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER, "cuBLASLt: attribute {} has no stand-in",
           int{attribute});
    assign(op.bias, attribute, value, bytes);
  }
  return pack(op, operation);
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference,
                                                     size_t size) {
  return pack(Preference{}, preference, size);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t bytes) {
  auto contents = unpack<Preference>(preference, "the preference");
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
    assign(contents.workspace, attribute, value, bytes);
  } else if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) {
    assign(contents.reductions, attribute, value, bytes);
  } else {
    const int matrix = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    expect(matrix >= 0 && matrix < 4, "cuBLASLt: preference {} has no stand-in", int{attribute});
    std::uint32_t &alignment = contents.alignments[matrix];
    assign(alignment, attribute, value, bytes);
    expect(std::has_single_bit(alignment), "cuBLASLt: {} is no alignment", alignment);
  }
  return pack(contents, preference);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested,
                                              cublasLtMatmulHeuristicResult_t *results,
                                              int *returned) {
  checkHandle(handle);
  expect(requested > 0 && results && returned, "cuBLASLt: the heuristic has no room for results");
  const Problem problem(operation, a, b, c, d);
  Algorithm algorithm{.biasAlignment = kWidestAccess,
                      .problem = problem.hash(),
                      .promised = unpack<Preference>(preference, "the preference")};
  // The heuristic takes the bias's alignment from the pointer that it sees.
  while (!isAligned(problem.op.bias, algorithm.biasAlignment)) algorithm.biasAlignment /= 2;
  algorithm.promised.workspace = std::min(algorithm.promised.workspace, kWorkspaceBytes);
  std::fill_n(results, requested,
              cublasLtMatmulHeuristicResult_t{.state = CUBLAS_STATUS_NOT_SUPPORTED});
  const bool hasNone =
      refuses(kSuggestingAny) || (problem.hasBias() && refuses(kSuggestingEpilogues));
  *returned = hasNone ? 0 : std::min(requested, 2);
  for (; algorithm.rank < *returned; ++algorithm.rank) {
    cublasLtMatmulHeuristicResult_t &result = results[algorithm.rank];
    result = {.workspaceSize = algorithm.promised.workspace, .state = CUBLAS_STATUS_SUCCESS};
    pack(algorithm, &result.algo);
  }
  return *returned > 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alphaPointer, const void *a,
                              cublasLtMatrixLayout_t layoutA, const void *b,
                              cublasLtMatrixLayout_t layoutB, const void *betaPointer,
                              const void *c, cublasLtMatrixLayout_t layoutC, void *d,
                              cublasLtMatrixLayout_t layoutD, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceBytes, cudaStream_t stream) {
  checkHandle(handle);
  expect(deviceOf(stream) == handle->device, "cuBLASLt: the stream is of another device");
  const Problem problem(operation, layoutA, layoutB, layoutC, layoutD);
  const auto algorithm = unpack<Algorithm>(algo, "the algorithm");
  const Preference &promised = algorithm.promised;
  expect(algorithm.problem == problem.hash(), "cuBLASLt: the algorithm was not chosen for {}",
         problem.str());
  if ((problem.hasBias() && refuses(kRunningEpilogues)) ||
      (algorithm.rank == 0 && refuses(kRunningTheBest)))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  expect(alphaPointer && betaPointer, "cuBLASLt: alpha or beta is null");
  const float alpha = *static_cast<const float *>(alphaPointer);
  const float beta = *static_cast<const float *>(betaPointer);

  const std::array<const void *, 4> matrices = {a, b, c, d};
  for (int i = 0; i < 4; ++i) {
    expect(isAligned(matrices[i], promised.alignments[i]),
           "cuBLASLt: {} at {} lacks the {}-byte alignment promised to the heuristic", "ABCD"[i],
           matrices[i], promised.alignments[i]);
  }
  expect(workspaceBytes >= promised.workspace && isAligned(workspace, 256),
         "cuBLASLt: the workspace needs {} bytes aligned to 256, but has {} at {}",
         promised.workspace, workspaceBytes, workspace);

  std::vector<Range> reads = {problem.a.range(a), problem.b.range(b)};
  if (problem.hasBias()) {
    expect(problem.op.bias && isAligned(problem.op.bias, algorithm.biasAlignment),
           "cuBLASLt: the bias is null, or less aligned than the one that the heuristic saw");
    reads.push_back({problem.op.bias, problem.m * sizeOf(problem.d.format)});
  }
  expect(c != d || problem.c == problem.d, "cuBLASLt: C is D, but their layouts differ");
  if (beta != 0 && c != d) reads.push_back(problem.c.range(c));
  const Range output = problem.d.range(d), scratch = {workspace, workspaceBytes};
  expect(!overlap(output, scratch), "cuBLASLt: D overlaps the workspace");
  for (const Range read : reads) {
    expect(!overlap(read, output) && !overlap(read, scratch),
           "cuBLASLt: an input overlaps D or the workspace");
  }
  if (beta != 0 && c == d) reads.push_back(output);

  record(fmt::format("cublas matmul {} reductions={}", problem.str(), promised.reductions));
  enqueue(stream, "cublasLtMatmul", reads, {output, scratch}, [=, used = promised.workspace] {
    scribble(workspace, used);
    for (std::int64_t matrix = 0; matrix < problem.d.stack; ++matrix) {
      const auto in = [&](const Layout &layout, const void *data) {
        return static_cast<const char *>(data) + layout.bytesBefore(matrix);
      };
      problem.compute(alpha, in(problem.a, a), in(problem.b, b), beta, in(problem.c, c),
                      static_cast<char *>(d) + problem.d.bytesBefore(matrix));
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
