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

def GenerateProducts : Fleet_Pass<"generate-products"> {
  let summary = "Packs the fixed matrix of a product in a scan once, and generates a kernel for it";
  let description = "A library would pack it again at every step. Products of half floats are skipped.";
  let dependentDialects = MachineDialects;
}

def GenerateConvolutions : Fleet_Pass<"generate-convolutions"> {
  let summary = "Generates direct convolutions for the CPU, specialised to their shapes";
  let description = [{
    Runs after `fleet-choose-layout`, and covers a convolution and both its gradients. The register
    tiles are sized for this processor. Windows of 3 x 3 and 5 x 5 with a stride of 1 use Winograd's
    method where that pays, and bf16 images use the processor's dot products where those do. Any
    other convolution that is dilated, or whose filter or image does not fit the second-level cache,
    is left to oneDNN.
  }];
  let dependentDialects = MachineDialects;
}
