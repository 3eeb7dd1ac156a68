// RUN: fleet-opt %s -split-input-file -fleet-verify-roles -verify-diagnostics

// (R3): both roles count the samples alike, which is allowed.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.var state @count : tensor<f32>
  fleet.func @startup {
    %start = fleet.constant 0.0 : tensor<f32>
    fleet.write @count, %start : tensor<f32>
  }
  fleet.func @main {
    %old = fleet.read @count : tensor<f32>
    %step = fleet.extent "global_batch" : tensor<f32>
    %new = fleet.add %old, %step : tensor<f32>
    fleet.write @count, %new : tensor<f32>
    %due = fleet.compare gt %old, %step : tensor<f32>
    fleet.if %due {
      fleet.send to @server0 ("g" = %new : tensor<f32>)
      fleet.yield
    } else {
      fleet.yield
    }
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.var state @count : tensor<f32>
  fleet.func @startup {
    %start = fleet.constant 0.0 : tensor<f32>
    fleet.write @count, %start : tensor<f32>
  }
  fleet.func @main {
    %old = fleet.read @count : tensor<f32>
    %step = fleet.extent "global_batch" : tensor<f32>
    %new = fleet.add %old, %step : tensor<f32>
    fleet.write @count, %new : tensor<f32>
    %due = fleet.compare gt %old, %step : tensor<f32>
    fleet.if %due {
      %g = fleet.recv from @trainer ("g" : tensor<f32>)
      fleet.yield
    } else {
      fleet.yield
    }
  }
}

// -----

// (R3): a trainer's own batch.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.var state @count : tensor<f32>
  fleet.func @startup {
    %start = fleet.constant 0.0 : tensor<f32>
    fleet.write @count, %start : tensor<f32>
  }
  fleet.func @main {
    %old = fleet.read @count : tensor<f32>
    %step = fleet.extent "batch" : tensor<f32>
    %new = fleet.add %old, %step : tensor<f32>
    fleet.write @count, %new : tensor<f32>
    %due = fleet.compare gt %old, %step : tensor<f32>
    fleet.if %due {
      // expected-error @below {{is conditional, so another role could wait for it in vain}}
      fleet.send to @server0 ("g" = %new : tensor<f32>)
      fleet.yield
    } else {
      fleet.yield
    }
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.var state @count : tensor<f32>
  fleet.func @startup {
    %start = fleet.constant 0.0 : tensor<f32>
    fleet.write @count, %start : tensor<f32>
  }
  fleet.func @main {
    %old = fleet.read @count : tensor<f32>
    %step = fleet.extent "global_batch" : tensor<f32>
    %new = fleet.add %old, %step : tensor<f32>
    fleet.write @count, %new : tensor<f32>
    %due = fleet.compare gt %old, %step : tensor<f32>
    fleet.if %due {
      %g = fleet.recv from @trainer ("g" : tensor<f32>)
      fleet.yield
    } else {
      fleet.yield
    }
  }
}

// -----

// (R3): an input.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.var state @count : tensor<f32>
  fleet.func @startup {
    %start = fleet.constant 0.0 : tensor<f32>
    fleet.write @count, %start : tensor<f32>
  }
  fleet.func @main {
    %old = fleet.read @count : tensor<f32>
    %step = fleet.feed "x" : tensor<f32>
    %new = fleet.add %old, %step : tensor<f32>
    fleet.write @count, %new : tensor<f32>
    %due = fleet.compare gt %old, %step : tensor<f32>
    fleet.if %due {
      // expected-error @below {{is conditional, so another role could wait for it in vain}}
      fleet.send to @server0 ("g" = %new : tensor<f32>)
      fleet.yield
    } else {
      fleet.yield
    }
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.var state @count : tensor<f32>
  fleet.func @startup {
    %start = fleet.constant 0.0 : tensor<f32>
    fleet.write @count, %start : tensor<f32>
  }
  fleet.func @main {
    %old = fleet.read @count : tensor<f32>
    %step = fleet.extent "global_batch" : tensor<f32>
    %new = fleet.add %old, %step : tensor<f32>
    fleet.write @count, %new : tensor<f32>
    %due = fleet.compare gt %old, %step : tensor<f32>
    fleet.if %due {
      %g = fleet.recv from @trainer ("g" : tensor<f32>)
      fleet.yield
    } else {
      fleet.yield
    }
  }
}

// -----

// (R3): the counts start apart.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.var state @count : tensor<f32>
  fleet.func @startup {
    %start = fleet.constant 0.0 : tensor<f32>
    fleet.write @count, %start : tensor<f32>
  }
  fleet.func @main {
    %old = fleet.read @count : tensor<f32>
    %step = fleet.extent "global_batch" : tensor<f32>
    %new = fleet.add %old, %step : tensor<f32>
    fleet.write @count, %new : tensor<f32>
    %due = fleet.compare gt %old, %step : tensor<f32>
    fleet.if %due {
      // expected-note @below {{but under another condition}}
      fleet.send to @server0 ("g" = %new : tensor<f32>)
      fleet.yield
    } else {
      fleet.yield
    }
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.var state @count : tensor<f32>
  fleet.func @startup {
    %start = fleet.constant 1.0 : tensor<f32>
    fleet.write @count, %start : tensor<f32>
  }
  fleet.func @main {
    %old = fleet.read @count : tensor<f32>
    %step = fleet.extent "global_batch" : tensor<f32>
    %new = fleet.add %old, %step : tensor<f32>
    fleet.write @count, %new : tensor<f32>
    %due = fleet.compare gt %old, %step : tensor<f32>
    fleet.if %due {
      // expected-error @below {{roles disagree on when to communicate}}
      %g = fleet.recv from @trainer ("g" : tensor<f32>)
      fleet.yield
    } else {
      fleet.yield
    }
  }
}

// -----

// (R3): they grow apart.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.var state @count : tensor<f32>
  fleet.func @startup {
    %start = fleet.constant 0.0 : tensor<f32>
    fleet.write @count, %start : tensor<f32>
  }
  fleet.func @main {
    %old = fleet.read @count : tensor<f32>
    %step = fleet.extent "global_batch" : tensor<f32>
    %new = fleet.add %old, %step : tensor<f32>
    fleet.write @count, %new : tensor<f32>
    %due = fleet.compare gt %old, %step : tensor<f32>
    fleet.if %due {
      // expected-note @below {{but under another condition}}
      fleet.send to @server0 ("g" = %new : tensor<f32>)
      fleet.yield
    } else {
      fleet.yield
    }
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.var state @count : tensor<f32>
  fleet.func @startup {
    %start = fleet.constant 0.0 : tensor<f32>
    fleet.write @count, %start : tensor<f32>
  }
  fleet.func @main {
    %old = fleet.read @count : tensor<f32>
    %step = fleet.constant 1.0 : tensor<f32>
    %new = fleet.add %old, %step : tensor<f32>
    fleet.write @count, %new : tensor<f32>
    %due = fleet.compare gt %old, %step : tensor<f32>
    fleet.if %due {
      // expected-error @below {{roles disagree on when to communicate}}
      %g = fleet.recv from @trainer ("g" : tensor<f32>)
      fleet.yield
    } else {
      fleet.yield
    }
  }
}

// -----

// (R3): the other branch.
fleet.group @trainers size 2
fleet.group @servers size 1
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.var state @count : tensor<f32>
  fleet.func @startup {
    %start = fleet.constant 0.0 : tensor<f32>
    fleet.write @count, %start : tensor<f32>
  }
  fleet.func @main {
    %old = fleet.read @count : tensor<f32>
    %step = fleet.extent "global_batch" : tensor<f32>
    %new = fleet.add %old, %step : tensor<f32>
    fleet.write @count, %new : tensor<f32>
    %due = fleet.compare gt %old, %step : tensor<f32>
    fleet.if %due {
      // expected-note @below {{but under another condition}}
      fleet.send to @server0 ("g" = %new : tensor<f32>)
      fleet.yield
    } else {
      fleet.yield
    }
  }
}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.var state @count : tensor<f32>
  fleet.func @startup {
    %start = fleet.constant 0.0 : tensor<f32>
    fleet.write @count, %start : tensor<f32>
  }
  fleet.func @main {
    %old = fleet.read @count : tensor<f32>
    %step = fleet.extent "global_batch" : tensor<f32>
    %new = fleet.add %old, %step : tensor<f32>
    fleet.write @count, %new : tensor<f32>
    %due = fleet.compare gt %old, %step : tensor<f32>
    fleet.if %due {
      fleet.yield
    } else {
      // expected-error @below {{roles disagree on when to communicate}}
      %g = fleet.recv from @trainer ("g" : tensor<f32>)
      fleet.yield
    }
  }
}
