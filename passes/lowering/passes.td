def SetTarget : Fleet_Pass<"set-target"> {
  let summary = "Records what the program is lowered for";
  let description = [{
    Later passes read the target from the module, and never ask the machine that compiles. The
    features are those of the processor that Fleet's code uses. A program that already has another
    target is refused.

    ```mlir
    // After -fleet-set-target=cpu=x86-64-v2
    module attributes {fleet.target = {cpu = "x86-64-v2", features = "popcnt,sse3,sse4.1,sse4.2,ssse3"}} {}
    ```
  }];
  let options = [Option<"cpu", "cpu", "std::string", [{"native"}],
                        "The processor, by LLVM's name; native is this machine's">,
                 Option<"gpu", "gpu", "bool", "false", "The target is a GPU">];
}

def Decompose : Fleet_Pass<"decompose"> {
  let summary = "Replaces composite ops with primitives, and sparse gradients with their two halves";
  let description = "It also drops the ops' tags, so that equal ops can be shared, and checks fed indices before anything changes.";
}

def ChooseLayout : Fleet_Pass<"choose-layout"> {
  let summary = "Puts the channels of images last";
  let description = [{
    Convolution and pooling become NHWC, and the pointwise ops and reductions between them follow.
    Transposes remain only where images enter or leave that part. Variables keep their layout.
  }];
}

def MergeEqualOps : Fleet_Pass<"merge-equal-ops"> {
  let summary = "Computes equal ops once";
  let description = [{
    As MLIR's `cse`, but an op in a `fleet.micro_batches` equals none outside, where `batch` means
    another number.
  }];
}

def LowerScans : Fleet_Pass<"lower-scans"> {
  let summary = "Leaves in each scan only what has to wait for the step before";
  let description = [{
    | In a step | Becomes |
    |---|---|
    | What no step changes | Computed once |
    | A slice times a fixed matrix | One product for all positions, before the scan |
    | A product that is only stacked or summed, as gradients are | One product after it |
    | Any other sum | A carried value, with its rounding error if the scan is long |
    | What nothing needs | Nothing |
  }];
}

def WidenProducts : Fleet_Pass<"widen-products"> {
  let summary = "Makes products of half floats that the target lacks work on f32, and says so";
  let description = "Runs after `fleet-set-target`. The casts of a scan's weights move out of the scan.";
}

def UseGpuLibraries : Fleet_Pass<"use-gpu-libraries"> {
  let summary = "Gives convolutions and matrix products the forms that cuDNN and cuBLASLt compute";
  let description = [{
    Runs after `fleet-choose-layout`. Filters become channels-last on their way in and out, and a
    product takes in the bias and the ReLU that are its only users.
  }];
}

def LowerTables : Fleet_Pass<"lower-tables"> {
  let summary = "Turns gathers from a table into `fleet.lookup`, and scatters into `fleet.store`";
  let description = [{
    Neighbours on one table become one op, so that many slots cost one request. `@startup` gets a
    `fleet.make_table` for each table. Any other use of a table is refused.
  }];
  let options = [ListOption<"tables", "tables", "std::string", "More variables to treat as tables">];
}

def Fuse : Fleet_Pass<"fuse"> {
  let summary = "Groups the generated ops into kernels";
  let description = [{
    Ops over the same index space share a kernel if one uses the other or both read one tensor.
    Constants, changes of view and cheap functions of a single tensor are computed again in each
    kernel that uses them, rather than stored.
  }];
  let options = [Option<"enabled", "enabled", "bool", "true",
                        "If false, each op that computes gets a kernel of its own">,
                 Option<"gpu", "gpu", "bool", "false",
                        "Launches are dear, so kernels compute the values that they broadcast">];
}
