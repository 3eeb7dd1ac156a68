// RUN: fleet-opt %s -split-input-file -fleet-verify-roles -verify-diagnostics

// expected-error @below {{the program has no @trainers; run fleet-minimize first}}
module {}

// -----

// (R1): a rank without a role.
// expected-error @below {{needs exactly one role for rank 1}}
fleet.group @trainers size 2
fleet.role @trainer of @trainers ranks 0 to 1 {
  fleet.func @startup {}
  fleet.func @main {}
}

// -----

// (R1): a rank with two.
// expected-error @below {{needs exactly one role for rank 1}}
fleet.group @trainers size 2
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {}
}
fleet.role @second of @trainers ranks 1 to 2 {
  fleet.func @startup {}
  fleet.func @main {}
}

// -----

// (R1): nothing is outside a role.
fleet.group @trainers size 2
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {}
}
// expected-error @below {{belongs to no role}}
fleet.var parameter @w : tensor<f32>

// -----

// (R2): a collective over another group.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<f32>
    // expected-error @below {{runs over a group that @trainer is not in}}
    %a = fleet.all_reduce sum over @servers ("a" = %x : tensor<f32>)
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {}
  fleet.func @main {}
}

// -----

// (R2): a peer that does not exist.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    // expected-error @below {{needs a role of another group as its peer}}
    %w = fleet.recv from @server1 ("w" : tensor<f32>)
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {}
  fleet.func @main {}
}

// -----

// (R2): a peer of the same group.
fleet.group @trainers size 2
fleet.group @servers size 2
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {}
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<f32>
    // expected-error @below {{needs a role of another group as its peer}}
    fleet.send to @server1 ("g" = %x : tensor<f32>)
  }
}
fleet.role @server1 of @servers ranks 1 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %g = fleet.recv from @server0 ("g" : tensor<f32>)
  }
}

// -----

// (R3): a conditional message.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<f32>
    %c = fleet.empty : tensor<i1>
    fleet.if %c {
      // expected-error @below {{is conditional, so another role could wait for it in vain}}
      fleet.send to @server0 ("g" = %x : tensor<f32>)
      fleet.yield
    } else {
      fleet.yield
    }
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {}
  fleet.func @main {
    %g = fleet.recv from @trainer ("g" : tensor<f32>)
  }
}

// -----

// (R3): a conditional collective among several roles.
fleet.group @trainers size 2
fleet.group @servers size 2
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {}
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<f32>
    %c = fleet.empty : tensor<i1>
    fleet.if %c {
      // expected-error @below {{is conditional, so another role could wait for it in vain}}
      %a = fleet.all_reduce sum over @servers ("a" = %x : tensor<f32>)
      fleet.yield
    } else {
      fleet.yield
    }
  }
}
fleet.role @server1 of @servers ranks 1 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<f32>
    %a = fleet.all_reduce sum over @servers ("a" = %x : tensor<f32>)
  }
}

// -----

// (R3): within one role it is accepted.
fleet.group @trainers size 2
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<f32>
    %c = fleet.empty : tensor<i1>
    fleet.if %c {
      %a = fleet.all_reduce sum over @trainers ("a" = %x : tensor<f32>)
      fleet.yield
    } else {
      fleet.yield
    }
  }
}
