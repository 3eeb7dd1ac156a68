// RUN: fleet-opt %s -split-input-file -fleet-verify-roles -verify-diagnostics

// (R4): two collectives swapped in one role.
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
    // expected-error @below {{roles disagree: @server0 runs all_reduce sum on "a" : tensor<f32>}}
    %a = fleet.all_reduce sum over @servers ("a" = %x : tensor<f32>)
    %b = fleet.all_reduce sum over @servers ("b" = %x : tensor<f32>)
  }
}
fleet.role @server1 of @servers ranks 1 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<f32>
    // expected-note @below {{but at that point @server1 runs all_reduce sum on "b" : tensor<f32>}}
    %b = fleet.all_reduce sum over @servers ("b" = %x : tensor<f32>)
    %a = fleet.all_reduce sum over @servers ("a" = %x : tensor<f32>)
  }
}

// -----

// (R4): another kind.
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
    // expected-error @below {{roles disagree: @server0 runs all_reduce sum on "a"}}
    %a = fleet.all_reduce sum over @servers ("a" = %x : tensor<f32>)
  }
}
fleet.role @server1 of @servers ranks 1 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<f32>
    // expected-note @below {{but at that point @server1 runs all_reduce max on "a"}}
    %a = fleet.all_reduce max over @servers ("a" = %x : tensor<f32>)
  }
}

// -----

// (R4): another type.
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
    // expected-error @below {{roles disagree: @server0 runs all_reduce sum on "a" : tensor<f32>}}
    %a = fleet.all_reduce sum over @servers ("a" = %x : tensor<f32>)
  }
}
fleet.role @server1 of @servers ranks 1 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<2xf32>
    // expected-note @below {{but at that point @server1 runs all_reduce sum on "a" : tensor<2xf32>}}
    %a = fleet.all_reduce sum over @servers ("a" = %x : tensor<2xf32>)
  }
}

// -----

// (R4): a collective deleted from one role.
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
    // expected-error @below {{the job would hang: @server0 runs all_reduce sum on "a"}}
    %a = fleet.all_reduce sum over @servers ("a" = %x : tensor<f32>)
  }
}
fleet.role @server1 of @servers ranks 1 to 2 {
  fleet.func @startup {}
  // expected-note @below {{but @main of @server1 ends without its match}}
  fleet.func @main {}
}

// -----

// (R5): another name.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<f32>
    // expected-note @below {{but at that point @trainer sends "g" : tensor<f32> to @server0}}
    fleet.send to @server0 ("g" = %x : tensor<f32>)
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {}
  fleet.func @main {
    // expected-error @below {{roles disagree: @server0 expects "h" : tensor<f32> from @trainer}}
    %h = fleet.recv from @trainer ("h" : tensor<f32>)
  }
}

// -----

// (R5): the receiver sees the samples of all senders.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<?xf32>
    // expected-note @below {{@trainer sends "x" : tensor<?xf32, "global_batch"> to @server0}}
    fleet.send to @server0 ("x" = %x : tensor<?xf32>)
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {}
  fleet.func @main {
    // expected-error @below {{@server0 expects "x" : tensor<?xf32> from @trainer}}
    %x = fleet.recv from @trainer ("x" : tensor<?xf32>)
  }
}

// -----

// (R5): a value too many.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<f32>
    // expected-note @below {{but at that point @trainer sends "h" : tensor<f32> to @server0}}
    fleet.send to @server0 ("g" = %x : tensor<f32>, "h" = %x : tensor<f32>)
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {}
  fleet.func @main {
    // expected-error @below {{roles disagree: @server0 expects nothing more from @trainer}}
    %g = fleet.recv from @trainer ("g" : tensor<f32>)
  }
}

// -----

// (R5): the first of two receives deleted.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<f32>
    // expected-note @below {{but at that point @trainer sends "g"}}
    fleet.send to @server0 ("g" = %x : tensor<f32>)
    fleet.send to @server0 ("h" = %x : tensor<f32>)
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {}
  fleet.func @main {
    // expected-error @below {{roles disagree: @server0 expects "h"}}
    %h = fleet.recv from @trainer ("h" : tensor<f32>)
  }
}

// -----

// (R6): the only receive deleted.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<f32>
    // expected-error @below {{a message is never received: @trainer sends "g" : tensor<f32> to @server0}}
    fleet.send to @server0 ("g" = %x : tensor<f32>)
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {}
  // expected-note @below {{but @main of @server0 ends without its match}}
  fleet.func @main {}
}

// -----

// (R6): a send deleted.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    // expected-error @below {{the job would hang: @trainer expects "w" : tensor<f32> from @server0}}
    %w = fleet.recv from @server0 ("w" : tensor<f32>)
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {}
  // expected-note @below {{but @main of @server0 ends without its match}}
  fleet.func @main {}
}

// -----

// (R6): each waits for the other.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    // expected-error @below {{the job would hang: @trainer expects "w"}}
    %x = fleet.recv from @server0 ("w" : tensor<f32>)
    fleet.send to @server0 ("g" = %x : tensor<f32>)
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {}
  fleet.func @main {
    // expected-note @below {{but first @server0 expects "g"}}
    %x = fleet.recv from @trainer ("g" : tensor<f32>)
    fleet.send to @trainer ("w" = %x : tensor<f32>)
  }
}

// -----

// (R6): @main does not receive what @startup sent.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  // expected-note @below {{but @startup of @trainer ends without its match}}
  fleet.func @startup {}
  fleet.func @main {
    %w = fleet.recv from @server0 ("w" : tensor<f32>)
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {
    %x = fleet.empty : tensor<f32>
    // expected-error @below {{a message is never received: @server0 sends "w"}}
    fleet.send to @trainer ("w" = %x : tensor<f32>)
  }
  fleet.func @main {}
}

// -----

// Sends do not wait, so both sides may send first.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<f32>
    fleet.send to @server0 ("g" = %x : tensor<f32>)
    %w = fleet.recv from @server0 ("w" : tensor<f32>)
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.empty : tensor<f32>
    fleet.send to @trainer ("w" = %x : tensor<f32>)
    %g = fleet.recv from @trainer ("g" : tensor<f32>)
  }
}
