// RUN: fleet-opt %s -split-input-file -verify-diagnostics

// sparse (C1)
%rows = fleet.empty : tensor<?xi64>
%values = fleet.empty : tensor<?x3xf32>
// expected-error @below {{needs rows of 'tensor<?xi64>' and values of 'tensor<?x4xf32>'}}
%g = fleet.sparse %rows, %values : tensor<?xi64>, tensor<?x3xf32> -> !fleet.sparse<tensor<8x4xf32>, "batch">

// -----

// The users of a sparse gradient take no tensor.
%g = fleet.empty : tensor<8x4xf32>
// expected-error @below {{expected a sparse gradient, not 'tensor<8x4xf32>'}}
%y = fleet.densify %g : tensor<8x4xf32>

// -----

// sparse_add (C1)
%a = fleet.recv from @peer ("a" : !fleet.sparse<tensor<8x4xf32>, "batch">)
%b = fleet.recv from @peer ("b" : !fleet.sparse<tensor<9x4xf32>, "batch">)
// expected-error @below {{cannot add}}
%y = fleet.sparse_add %a, %b : !fleet.sparse<tensor<8x4xf32>, "batch">, !fleet.sparse<tensor<9x4xf32>, "batch">

// -----

// sparse_replace (C1)
%g = fleet.recv from @peer ("g" : !fleet.sparse<tensor<8x4xf32>, "batch">)
%values = fleet.empty : tensor<8x4xf32>
// expected-error @below {{needs values of 'tensor<?x4xf32>'}}
%y = fleet.sparse_replace %g, %values : !fleet.sparse<tensor<8x4xf32>, "batch">, tensor<8x4xf32>

// -----

// sparse_slice (C1)
%g = fleet.recv from @peer ("g" : !fleet.sparse<tensor<8x4xf32>, "batch">)
// expected-error @below {{cannot take rows 4 to 9 of [8, 4]}}
%y = fleet.sparse_slice %g from 4 to 9 : !fleet.sparse<tensor<8x4xf32>, "batch">

// -----

// merge_rows (C1): the operands are halves of one gradient.
%rows = fleet.empty : tensor<?xi64>
%values = fleet.empty : tensor<8x4xf32>
// expected-error @below {{needs a row of values for each row number}}
%y:2 = fleet.merge_rows %rows, %values : tensor<?xi64>, tensor<8x4xf32> -> tensor<?xi64>, tensor<8x4xf32>

// -----

// merge_rows (C1): the results' capacity.
%rows = fleet.empty : tensor<?xi64>
%values = fleet.empty : tensor<?x4xf32>
// expected-error @below {{and results of the same types}}
%y:2 = fleet.merge_rows %rows, %values : tensor<?xi64>, tensor<?x4xf32> -> tensor<8xi64>, tensor<8x4xf32>

// -----

// sgd (C1)
%p = fleet.empty : tensor<4xf32>
%s = fleet.empty : tensor<f32>
%v = fleet.empty : tensor<5xf32>
// expected-error @below {{cannot update a parameter of 'tensor<4xf32>' with 'tensor<5xf32>'}}
%y = fleet.sgd %p, %v, %s : tensor<4xf32>, tensor<5xf32>, tensor<f32>

// -----

// momentum (C1)
%p = fleet.empty : tensor<4xf32>
%s = fleet.empty : tensor<f32>
%v = fleet.empty : tensor<5xf32>
// expected-error @below {{cannot update a parameter of 'tensor<4xf32>' with 'tensor<5xf32>'}}
%y:2 = fleet.momentum %p, %p, %s, %v momentum 0.9 : tensor<4xf32>, tensor<4xf32>, tensor<f32>, tensor<5xf32>

// -----

// adam (C1)
%p = fleet.empty : tensor<4xf32>
%s = fleet.empty : tensor<f32>
%v = fleet.empty : tensor<5xf32>
// expected-error @below {{cannot update a parameter of 'tensor<4xf32>' with 'tensor<5xf32>'}}
%y:3 = fleet.adam %p, %p, %s, %p, %v, %s, %s beta1 0.9 beta2 0.9 epsilon 0.1 decay 0.0
    : tensor<4xf32>, tensor<4xf32>, tensor<f32>, tensor<4xf32>, tensor<5xf32>, tensor<f32>, tensor<f32>

// -----

// adagrad (C1)
%p = fleet.empty : tensor<4xf32>
%s = fleet.empty : tensor<f32>
%v = fleet.empty : tensor<5xf32>
// expected-error @below {{cannot update a parameter of 'tensor<4xf32>' with 'tensor<5xf32>'}}
%y:2 = fleet.adagrad %p, %p, %s, %v epsilon 0.1 : tensor<4xf32>, tensor<4xf32>, tensor<f32>, tensor<5xf32>

// -----

// rmsprop (C1)
%p = fleet.empty : tensor<4xf32>
%s = fleet.empty : tensor<f32>
%v = fleet.empty : tensor<5xf32>
// expected-error @below {{cannot update a parameter of 'tensor<4xf32>' with 'tensor<5xf32>'}}
%y:4 = fleet.rmsprop %p, %p, %s, %p, %p, %v rho 0.9 epsilon 0.1 momentum 0.0
    : tensor<4xf32>, tensor<4xf32>, tensor<f32>, tensor<4xf32>, tensor<4xf32>, tensor<5xf32>

// -----

// An update has all its operands.
%p = fleet.empty : tensor<4xf32>
// expected-error @below {{expected at least 6 operands, but got 1}}
%y:4 = fleet.rmsprop %p rho 0.9 epsilon 0.1 momentum 0.0 : tensor<4xf32>

// -----

// So does an op on sparse gradients.
%g = fleet.recv from @peer ("g" : !fleet.sparse<tensor<8x4xf32>, "batch">)
// expected-error @below {{expected at least 2 operands, but got 1}}
%y = fleet.sparse_add %g : !fleet.sparse<tensor<8x4xf32>, "batch">
