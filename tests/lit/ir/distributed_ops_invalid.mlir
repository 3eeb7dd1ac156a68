// RUN: fleet-opt %s -split-input-file -verify-diagnostics

// all_reduce (C1)
%g = fleet.empty : tensor<4xf32>
// expected-error @below {{runs over @trainers, which is not declared}}
%y = fleet.all_reduce sum over @trainers ("g" = %g : tensor<4xf32>)

// -----

// all_reduce (C2)
fleet.group @trainers size 2
%x = fleet.empty : tensor<?x4xf32>
// expected-error @below {{needs the same shape on every rank, but got [batch, 4]}}
%y = fleet.all_reduce sum over @trainers ("x" = %x : tensor<?x4xf32>)

// -----

// broadcast, by all_reduce (C1)
fleet.group @trainers size 2
%w = fleet.empty : tensor<4xf32>
// expected-error @below {{runs over @servers, which is not declared}}
%y = fleet.broadcast over @servers ("w" = %w : tensor<4xf32>)

// -----

// broadcast, by all_reduce (C2)
fleet.group @trainers size 2
%x = fleet.empty : tensor<?x4xf32>
// expected-error @below {{needs the same shape on every rank, but got [batch, 4]}}
%y = fleet.broadcast over @trainers ("x" = %x : tensor<?x4xf32>)

// -----

// all_gather (C1)
%x = fleet.empty : tensor<?x4xf32>
// expected-error @below {{runs over @trainers, which is not declared}}
%y = fleet.all_gather over @trainers ("x" = %x : tensor<?x4xf32>)

// -----

// all_gather (C2): the first dimension.
fleet.group @trainers size 2
%x = fleet.empty : tensor<4x?xf32>
// expected-error @below {{needs the batch in the first dimension of 'tensor<4x?xf32>'}}
%y = fleet.all_gather over @trainers ("x" = %x : tensor<4x?xf32>)

// -----

// all_gather (C2): no other.
fleet.group @trainers size 2
%x = fleet.empty : tensor<?x?xf32>
// expected-error @below {{needs the batch in the first dimension of 'tensor<?x?xf32>'}}
%y = fleet.all_gather over @trainers ("x" = %x : tensor<?x?xf32>)

// -----

// all_gather (C2): a capacity.
fleet.group @trainers size 2
%g = fleet.recv from @peer ("g" : !fleet.sparse<tensor<8x4xf32>, "16">)
// expected-error @below {{needs the batch in the first dimension of}}
%y = fleet.all_gather over @trainers ("g" = %g : !fleet.sparse<tensor<8x4xf32>, "16">)

// -----

// send (C1)
%g = fleet.empty : tensor<4xf32>
// expected-error @below {{needs at least one value, and a name for each}}
"fleet.send"(%g) <{payloads = [], peer = @server0}> : (tensor<4xf32>) -> ()

// -----

// recv (C1)
// expected-error @below {{needs at least one value, and a name for each}}
%y = "fleet.recv"() <{payloads = ["a", "b"], peer = @server0}> : () -> tensor<4xf32>

// -----

// A message is not empty.
// expected-error @below {{needs at least one value}}
fleet.send to @server0 ()

// -----

// all_reduce (C3)
fleet.group @trainers size 2
%x = fleet.constant 1.0 : tensor<3xi64>
// expected-error @below {{can be half only for a sum of floats}}
%y = fleet.all_reduce sum half over @trainers ("x" = %x : tensor<3xi64>)

// -----

// sum_terms (C1)
fleet.group @trainers size 2
%x = fleet.empty : tensor<4xf32>
// expected-error @below {{needs exactly one value}}
%y:2 = fleet.sum_terms over @trainers ("a" = %x : tensor<4xf32>, "b" = %x : tensor<4xf32>)

// -----

// sum_terms (C2)
fleet.group @trainers size 2
%x = fleet.empty : tensor<?x4xf32>
// expected-error @below {{needs the same shape on every rank, but got [batch, 4]}}
%y = fleet.sum_terms over @trainers ("x" = %x : tensor<?x4xf32>)

// -----

// A payload has a known kind.
// expected-error @below {{relation of a payload to its variable}}
%y = fleet.recv from @server0 ("w" : tensor<4xf32> as velocity of @w)
