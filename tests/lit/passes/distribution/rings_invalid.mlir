// RUN: fleet-opt %s -split-input-file -fleet-verify-roles -verify-diagnostics

// open_ring (C1)
fleet.group @trainers size 2
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {
    // expected-error @below {{needs rising ranks below 2, not [0, 2]}}
    fleet.open_ring 1 over @trainers ranks [0, 2]
  }
  fleet.func @main {}
}

// -----

// open_ring (C2)
fleet.group @trainers size 2
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    // expected-error @below {{must be in @startup}}
    fleet.open_ring 1 over @trainers
  }
}

// -----

// barrier (C1)
fleet.group @trainers size 2
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    // expected-error @below {{runs over @servers, which is not declared}}
    fleet.barrier over @servers
  }
}

// -----

// reduce_scatter (C2)
fleet.group @trainers size 2
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.constant 1.0 : tensor<3xf32>
    // expected-error @below {{needs static values with the rows of 2 results}}
    %y = fleet.reduce_scatter over @trainers ("x" = %x : tensor<3xf32>) -> tensor<1xf32>
  }
}

// -----

// all_reduce (C3)
fleet.group @trainers size 2
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.constant 1.0 : tensor<3xf32>
    // expected-error @below {{can be half only for a sum}}
    %y = fleet.all_reduce max half over @trainers ("x" = %x : tensor<3xf32>)
  }
}

// -----

// (R7): a ring that is not open.
fleet.group @trainers size 2
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.constant 1.0 : tensor<3xf32>
    // expected-error @below {{uses ring 1, which @startup has not opened}}
    %y = fleet.all_reduce sum over @trainers ring 1 ("x" = %x : tensor<3xf32>)
  }
}

// -----

// (R7): one that is opened twice.
fleet.group @trainers size 2
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {
    fleet.open_ring 1 over @trainers
    // expected-error @below {{opens ring 1 a second time}}
    fleet.open_ring 1 over @trainers
  }
  fleet.func @main {}
}
