// RUN: fleet-opt %s -split-input-file -verify-diagnostics

fleet.func @main {
  // expected-error @below {{no more than those in flight}}
  fleet.micro_batches 2 in_flight 3 {
    fleet.turn
  }
}

// -----

fleet.func @main {
  // expected-error @below {{needs one 'fleet.turn'}}
  fleet.micro_batches 2 in_flight 1 {
    fleet.turn
    fleet.turn
  }
}

// -----

fleet.func @main {
  %x = fleet.feed "x" : tensor<4xf32>
  // expected-error @below {{needs inputs with a row for each sample}}
  fleet.micro_batches 2 in_flight 1 (%x : tensor<4xf32>) {
  ^part(%part: tensor<4xf32>):
    fleet.turn
  }
}

// -----

fleet.func @main {
  %x = fleet.feed "x" : tensor<?xf32>
  fleet.micro_batches 2 in_flight 1 {
    // expected-error @below {{takes the samples of the whole batch into a micro-batch}}
    %y = fleet.relu %x : tensor<?xf32>
    fleet.turn
  }
}

// -----

fleet.group @tensor size 2 stride 1
// expected-error @below {{unknown attribute or bad value: fleet.cuts}}
fleet.var parameter @w : tensor<4xf32> attributes {
  fleet.cuts = [#fleet.cut<axis = "tensor", outer = 1, extent = 6, inner = 1, chunk = 3>],
  fleet.whole = tensor<6xf32>}

// -----

// expected-error @below {{unknown attribute or bad value: fleet.mesh}}
module attributes {fleet.mesh = {trainers = 6, pipeline = 4, sharding = 1, tensor = 1}} {}

// -----

// expected-error @below {{along axes of positive size in the order stages, data, sharding, tensor}}
module attributes {fleet.mesh = #fleet.mesh<"tensor" = 2, "data" = 2>} {}

// -----

// expected-error @below {{along axes of positive size}}
module attributes {fleet.mesh = #fleet.mesh<"rows" = 2>} {}

// -----

// expected-error @below {{a mesh has up to 4096 trainers}}
module attributes {fleet.mesh = #fleet.mesh<"data" = 4096, "tensor" = 2>} {}
