// The attributes that tell passes what a variable is for and what a message carries.

#ifndef FLEET_IR_FACTS_TD
#define FLEET_IR_FACTS_TD

include "ir/base.td"

def Fleet_Purpose : Fleet_Enum<"Purpose", "purpose of a variable of the training's state", [
  I32EnumAttrCase<"LearningRate", 0, "learning_rate">,
  I32EnumAttrCase<"StepCounter", 1, "step_counter">,
  I32EnumAttrCase<"EpochCounter", 2, "epoch_counter">,
  I32EnumAttrCase<"WindowSum", 3, "window_sum">,
  I32EnumAttrCase<"WindowSteps", 4, "window_steps">,
  I32EnumAttrCase<"MicroBatchSum", 5, "micro_batch_sum">,
  I32EnumAttrCase<"LastServed", 6, "last_served">]>;

def Fleet_PayloadKind : Fleet_Enum<"PayloadKind", "relation of a payload to its variable", [
  I32EnumAttrCase<"Value", 0, "value">, I32EnumAttrCase<"Gradient", 1, "gradient">,
  I32EnumAttrCase<"GradientRows", 2, "gradient_rows">,
  I32EnumAttrCase<"GradientValues", 3, "gradient_values">, I32EnumAttrCase<"Delta", 4, "delta">]>;

def Fleet_PayloadAttr : AttrDef<Fleet_Dialect, "Payload"> {
  let mnemonic = "payload";
  let summary = "what one value of a collective or a message is";
  let description = [{
    The payload is the `value` or the `gradient` of a variable of the trainers, or of one `block` of
    that variable. Under geo, it may be the `delta` that a server is to add. `fleet-decompose`
    divides a sparse gradient or delta into its `gradient_rows` and its `gradient_values`. The `name`
    is for people, and no pass reads a meaning into it.

    An op prints a payload around its value. A value that belongs to no variable has only a name.

    ```mlir
    fleet.send to @server0 (
      "w@GRAD.block0" = %g : tensor<334x64xf32> as gradient of @w block 0,
      "norm" = %norm : tensor<f32>)
    ```
  }];
  let parameters = (ins StringRefParameter<>:$name, EnumParameter<Fleet_PayloadKind>:$kind,
                        StringRefParameter<>:$variable,
                        OptionalParameter<"std::optional<uint64_t>">:$block);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Fleet_Payloads : TypedArrayAttrBase<AnyAttrOf<[Fleet_PayloadAttr, StrAttr]>,
                                        "a payload or a name for each value">;

#endif  // FLEET_IR_FACTS_TD
