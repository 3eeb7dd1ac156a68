// RUN: fleet-opt %s -split-input-file -fleet-verify-roles -verify-diagnostics

// The functions of geo match.
module attributes {fleet.async = {geo_steps = 3}} {
  fleet.group @trainers size 2 lockstep 1
  fleet.group @servers size 1
  fleet.role @trainer of @trainers ranks 0 to 2 {
    fleet.func @startup {}
    fleet.func @main {}
    fleet.func @exchange {
      %w = fleet.empty : tensor<4xf32>
      fleet.send to @server0 ("delta" = %w : tensor<4xf32>)
    }
    fleet.func @on_reply_0 {
      %w = fleet.recv from @server0 ("w" : tensor<4xf32>)
    }
  }
  fleet.role @server0 of @servers ranks 0 to 1 {
    fleet.func @startup {}
    fleet.func @main {
      %w = fleet.recv from @trainer ("delta" : tensor<4xf32>)
    }
    fleet.func @reply {
      %w = fleet.empty : tensor<4xf32>
      fleet.send to @trainer ("w" = %w : tensor<4xf32>)
    }
  }
}

// -----

// (R5): @on_reply_0 expects another type than @reply sends.
module attributes {fleet.async = {geo_steps = 0}} {
  fleet.group @trainers size 2 lockstep 1
  fleet.group @servers size 1
  fleet.role @trainer of @trainers ranks 0 to 2 {
    fleet.func @startup {}
    fleet.func @main {}
    fleet.func @on_reply_0 {
      // expected-error @below {{roles disagree: @trainer expects "w" : tensor<2xf32>}}
      %w = fleet.recv from @server0 ("w" : tensor<2xf32>)
    }
  }
  fleet.role @server0 of @servers ranks 0 to 1 {
    fleet.func @startup {}
    fleet.func @main {}
    fleet.func @reply {
      %w = fleet.empty : tensor<4xf32>
      // expected-note @below {{but at that point @server0 sends "w" : tensor<4xf32>}}
      fleet.send to @trainer ("w" = %w : tensor<4xf32>)
    }
  }
}

// -----

// (R5): a server's @main expects another delta than @exchange sends.
module attributes {fleet.async = {geo_steps = 3}} {
  fleet.group @trainers size 2 lockstep 1
  fleet.group @servers size 1
  fleet.role @trainer of @trainers ranks 0 to 2 {
    fleet.func @startup {}
    fleet.func @main {}
    fleet.func @exchange {
      %w = fleet.empty : tensor<4xf32>
      // expected-note @below {{but at that point @trainer sends "w"}}
      fleet.send to @server0 ("w" = %w : tensor<4xf32>)
    }
    fleet.func @on_reply_0 {}
  }
  fleet.role @server0 of @servers ranks 0 to 1 {
    fleet.func @startup {}
    fleet.func @main {
      // expected-error @below {{roles disagree: @server0 expects "b"}}
      %w = fleet.recv from @trainer ("b" : tensor<4xf32>)
    }
    fleet.func @reply {}
  }
}

// -----

// (R6): nobody takes the reply.
module attributes {fleet.async = {geo_steps = 0}} {
  fleet.group @trainers size 2 lockstep 1
  fleet.group @servers size 1
  fleet.role @trainer of @trainers ranks 0 to 2 {
    fleet.func @startup {}
    fleet.func @main {}
    // expected-note @below {{but @on_reply_0 of @trainer ends without its match}}
    fleet.func @on_reply_0 {}
  }
  fleet.role @server0 of @servers ranks 0 to 1 {
    fleet.func @startup {}
    fleet.func @main {}
    fleet.func @reply {
      %w = fleet.empty : tensor<4xf32>
      // expected-error @below {{a message is never received}}
      fleet.send to @trainer ("w" = %w : tensor<4xf32>)
    }
  }
}

// -----

// (R6): @exchange sends nothing.
module attributes {fleet.async = {geo_steps = 3}} {
  fleet.group @trainers size 2 lockstep 1
  fleet.group @servers size 1
  fleet.role @trainer of @trainers ranks 0 to 2 {
    fleet.func @startup {}
    fleet.func @main {}
    // expected-note @below {{but @exchange of @trainer ends without its match}}
    fleet.func @exchange {}
    fleet.func @on_reply_0 {}
  }
  fleet.role @server0 of @servers ranks 0 to 1 {
    fleet.func @startup {}
    fleet.func @main {
      // expected-error @below {{the job would hang}}
      %w = fleet.recv from @trainer ("w" : tensor<4xf32>)
    }
    fleet.func @reply {}
  }
}

// -----

// (R6): the function for one server's reply waits for another server.
module attributes {fleet.async = {geo_steps = 0}} {
  fleet.group @trainers size 2 lockstep 1
  fleet.group @servers size 2
  fleet.role @trainer of @trainers ranks 0 to 2 {
    fleet.func @startup {}
    fleet.func @main {}
    fleet.func @on_reply_0 {
      // expected-error @below {{the job would hang}}
      %w = fleet.recv from @server1 ("w" : tensor<4xf32>)
    }
    fleet.func @on_reply_1 {}
  }
  fleet.role @server0 of @servers ranks 0 to 1 {
    fleet.func @startup {}
    fleet.func @main {}
    fleet.func @reply {}
  }
  // expected-note @below {{but @server1 takes no part in that reply}}
  fleet.role @server1 of @servers ranks 1 to 2 {
    fleet.func @startup {}
    fleet.func @main {}
    fleet.func @reply {}
  }
}

// -----

// (R8): a server has no @reply.
module attributes {fleet.async = {geo_steps = 0}} {
  fleet.group @trainers size 2 lockstep 1
  fleet.group @servers size 1
  fleet.role @trainer of @trainers ranks 0 to 2 {
    fleet.func @startup {}
    fleet.func @main {}
    fleet.func @on_reply_0 {}
  }
  // expected-error @below {{needs a @reply in this job's mode}}
  fleet.role @server0 of @servers ranks 0 to 1 {
    fleet.func @startup {}
    fleet.func @main {}
  }
}

// -----

// (R8): a trainer under geo has no @exchange.
module attributes {fleet.async = {geo_steps = 3}} {
  fleet.group @trainers size 2 lockstep 1
  fleet.group @servers size 1
  // expected-error @below {{needs a @exchange in this job's mode}}
  fleet.role @trainer of @trainers ranks 0 to 2 {
    fleet.func @startup {}
    fleet.func @main {}
    fleet.func @on_reply_0 {}
  }
  fleet.role @server0 of @servers ranks 0 to 1 {
    fleet.func @startup {}
    fleet.func @main {}
    fleet.func @reply {}
  }
}

// -----

// (R8): only geo has an @exchange.
module attributes {fleet.async = {geo_steps = 0}} {
  fleet.group @trainers size 2 lockstep 1
  fleet.group @servers size 1
  fleet.role @trainer of @trainers ranks 0 to 2 {
    fleet.func @startup {}
    fleet.func @main {}
    // expected-error @below {{is never run by this role}}
    fleet.func @exchange {}
    fleet.func @on_reply_0 {}
  }
  fleet.role @server0 of @servers ranks 0 to 1 {
    fleet.func @startup {}
    fleet.func @main {}
    fleet.func @reply {}
  }
}

// -----

// (R8): a reply is one message.
module attributes {fleet.async = {geo_steps = 0}} {
  fleet.group @trainers size 2 lockstep 1
  fleet.group @servers size 1
  fleet.role @trainer of @trainers ranks 0 to 2 {
    fleet.func @startup {}
    fleet.func @main {}
    fleet.func @on_reply_0 {}
  }
  fleet.role @server0 of @servers ranks 0 to 1 {
    fleet.func @startup {}
    fleet.func @main {}
    fleet.func @reply {
      %w = fleet.empty : tensor<4xf32>
      fleet.send to @trainer ("w" = %w : tensor<4xf32>)
      // expected-error @below {{cannot be in @reply}}
      fleet.send to @trainer ("w" = %w : tensor<4xf32>)
    }
  }
}
