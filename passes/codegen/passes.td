def GenerateKernels : Fleet_Pass<"generate-kernels"> {
  let summary = "Turns each `fleet.kernel` into a launch of one `linalg.generic`";
  let description = [{
    Loops of size 1 are dropped and adjacent loops are joined where every access allows it. Equal
    kernels are shared. Nothing here depends on the device.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect", "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

defvar MachineDialects = ["::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
                          "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"];

def VectorizeKernels : Fleet_Pass<"vectorize-kernels"> {
  let summary = "Turns each kernel into a serial, vectorised function over a range, for the CPU";
  let description = [{
    The innermost loop becomes vector operations. Reductions keep their sums in registers. A long
    sum of floats is taken in runs, which add up in f64; one over the outermost loop gives its
    launch a `call_limit`.
    Pointwise arithmetic is neither reordered nor contracted, so fusion does not change its bits.
  }];
  let dependentDialects = MachineDialects;
}

def MapKernels : Fleet_Pass<"map-kernels"> {
  let summary = "Maps each kernel to blocks and threads, for the GPU";
  let description = [{
    Neighbouring threads take neighbouring vectors of up to 16 bytes. Sums go through registers,
    warp shuffles and shared memory; where several blocks share one, the last to finish adds their
    parts in a fixed order. Long sums are taken in runs. Pointwise arithmetic is neither reordered
    nor contracted. Large kernels count in 64 bits, and one with over 4,093 arguments takes them
    from a table.

    A kernel that reduces rows is joined with those that then need only the same row, so a softmax,
    a norm or a cross-entropy is one launch. Pointwise kernels that serve several tensors take their
    arguments from a table, so that the runtime can update those tensors in one launch.
  }];
  let dependentDialects = MachineDialects;
}

def ChooseAlgorithms : Fleet_Pass<"choose-algorithms"> {
  let summary = "Records on each product and convolution the algorithm that will compute it";
  let description = [{
    Runs after `fleet-set-target`, `fleet-choose-layout` and `fleet-lower-scans`, and replaces any
    earlier choice. Later passes and the runtime obey the attribute, and the profile shows it.

    ```mlir
    %y = fleet.matmul %x, %w : tensor<?x784xf32>, tensor<784x64xf32> -> tensor<?x64xf32>
        attributes {algorithm = "skip_zeros_or_onednn"}
    ```

    A matrix product gets the first algorithm that applies:

    | Algorithm | Applies to | Computed by |
    |---|---|---|
    | `cublaslt` | A GPU | cuBLASLt |
    | `prepacked` | Floats in a scan, with the same weights at each step and whole panels of columns, from AVX2 on | A generated kernel, on weights that are packed before the scan |
    | `skip_zeros_or_onednn` | Floats on AVX-512, if no static size is under 64 | At each call, a kernel that skips zeros if a sample of an operand has over about 40% of them and no size is under 64, and otherwise oneDNN |
    | `packed` | Floats on AVX2 without AVX-512, with a static result of at least 12 rows and columns | Fleet's packed product |
    | `packed_or_onednn` | The same with a dynamic result | The packed product if the step's result has at least 12 rows and columns, and otherwise oneDNN |
    | `onednn` | The rest | oneDNN |

    So does a convolution, or one of its gradients. All but the first and the last algorithm need a
    window that is neither dilated nor grouped.

    | Algorithm | Applies to | Computed by |
    |---|---|---|
    | `cudnn` | A GPU | cuDNN, which picks its engine for the step's sizes |
    | `winograd` | Windows of 3 x 3 and 5 x 5 with a stride of 1, where the method halves the products. It yields to `direct_bf16` up to 16 channels | A generated kernel |
    | `direct_bf16` | bf16 with channels in sixteens, if the target multiplies bf16 and `direct` applies | A generated kernel of dot products |
    | `direct` | A filter and an image that each fit 384 KiB | A generated kernel |
    | `packed` | Floats on AVX2 without AVX-512 | Fleet's packed product, which gathers patches as it packs |
    | `onednn` | The rest | oneDNN |

    Half floats that `fleet-widen-products` will widen count as floats.
  }];
  let options = [Option<"convolutions", "convolutions", "std::string", [{"auto"}],
                        "generated or library; auto generates convolutions from AVX2 on">];
}

def GenerateProducts : Fleet_Pass<"generate-products"> {
  let summary = "Packs the fixed matrix of a product in a scan once, and generates a kernel for it";
  let description = [{
    Replaces each product whose algorithm is `prepacked`. A library would pack the matrix again at
    every step.
  }];
  let dependentDialects = MachineDialects;
}

def GenerateConvolutions : Fleet_Pass<"generate-convolutions"> {
  let summary = "Generates convolutions for the CPU, specialised to their shapes";
  let description = [{
    Replaces each convolution, or gradient of one, whose algorithm is `direct`, `direct_bf16` or
    `winograd`. The register tiles are sized for the target.
  }];
  let dependentDialects = MachineDialects;
}
