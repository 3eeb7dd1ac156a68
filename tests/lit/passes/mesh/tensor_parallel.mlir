// RUN: fleet-opt %s -split-input-file -fleet-declare-mesh="trainers=2 tensor=2" -fleet-tensor-parallel \
// RUN:   -verify-diagnostics | %reparse | FileCheck %s

// Any pointwise op takes a part. Without padding, nothing is masked.
// CHECK-LABEL: parameter @up : tensor<3x4xf32>
// CHECK-NEXT:  parameter @down : tensor<4x3xf32>
// CHECK:      %[[X:.*]] = fleet.fan_out
// CHECK-NEXT: %[[H:.*]] = fleet.matmul %[[X]]
// CHECK-NEXT: %[[E:.*]] = fleet.exp %[[H]] : tensor<?x4xf32>
// CHECK-NEXT: fleet.name "powers@PART" = %[[E]]
// CHECK-NEXT: %[[TERM:.*]] = fleet.matmul %[[E]]
// CHECK-NEXT: fleet.combine sum %[[TERM]]
fleet.var parameter @up : tensor<3x8xf32>
fleet.var parameter @down : tensor<8x3xf32>
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x3xf32>
  %up = fleet.read @up : tensor<3x8xf32>
  %down = fleet.read @down : tensor<8x3xf32>
  %h = fleet.matmul %x, %up : tensor<?x3xf32>, tensor<3x8xf32> -> tensor<?x8xf32>
  %e = fleet.exp %h : tensor<?x8xf32>
  fleet.name "powers" = %e : tensor<?x8xf32>
  %y = fleet.matmul %e, %down : tensor<?x8xf32>, tensor<8x3xf32> -> tensor<?x3xf32>
  %loss = fleet.reduce max %y dims [0, 1] : tensor<?x3xf32> -> tensor<f32>
  fleet.minimize %loss with {}
}

// -----

// The logarithm of the padding reaches neither the sum nor a gradient.
// CHECK-LABEL: parameter @padded : tensor<3x4xf32>
// CHECK-SAME:  extent = 7, inner = 1, chunk = 4
// CHECK:      %[[H:.*]] = fleet.matmul
// CHECK:      %[[IN:.*]] = fleet.select %{{.*}}, %[[H]],
// CHECK-NEXT: %[[LOG:.*]] = fleet.log %[[IN]]
// CHECK:      %[[OUT:.*]] = fleet.select %{{.*}}, %[[LOG]],
// CHECK-NEXT: %[[TERM:.*]] = fleet.reduce sum %[[OUT]]
// CHECK-NEXT: fleet.combine sum %[[TERM]]
fleet.var parameter @padded : tensor<3x7xf32>
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x3xf32>
  %w = fleet.read @padded : tensor<3x7xf32>
  %h = fleet.matmul %x, %w : tensor<?x3xf32>, tensor<3x7xf32> -> tensor<?x7xf32>
  %log = fleet.log %h : tensor<?x7xf32>
  %loss = fleet.reduce sum %log dims [0, 1] : tensor<?x7xf32> -> tensor<f32>
  fleet.minimize %loss with {}
}

// -----

// A loss over divided classes is decomposed. It takes three exchanges, each of a number a sample.
// CHECK-LABEL: parameter @classes : tensor<3x4xf32>
// CHECK-NOT:  softmax
// CHECK:      fleet.combine max %{{.*}} : tensor<?xf32>
// CHECK:      fleet.exp %{{.*}} : tensor<?x4xf32>
// CHECK:      fleet.combine sum %{{.*}} : tensor<?xf32>
// CHECK:      %[[OWN:.*]] = fleet.iota dim 1 : tensor<?x4xi64>
// CHECK:      fleet.add %[[OWN]],
// CHECK:      fleet.combine sum %{{.*}} : tensor<?xf32>
// CHECK-NOT:  fleet.combine
fleet.var parameter @classes : tensor<3x8xf32>
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x3xf32>
  %label = fleet.feed "label" : tensor<?x1xi64>
  %w = fleet.read @classes : tensor<3x8xf32>
  %logits = fleet.matmul %x, %w : tensor<?x3xf32>, tensor<3x8xf32> -> tensor<?x8xf32>
  %each = fleet.softmax_cross_entropy %logits, %label : tensor<?x8xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
  %loss = fleet.reduce sum %each dims [0, 1] : tensor<?x1xf32> -> tensor<f32>
  fleet.minimize %loss with {}
}

// -----

// Heads pass through a reshape, and through slices and a concatenation inside each head.
// CHECK-LABEL: parameter @queries : tensor<3x8xf32>
// CHECK:      fleet.reshape {{.*}} -> tensor<?x5x2x4xf32>
// CHECK:      fleet.concat {{.*}} -> tensor<?x5x2x4xf32>
// CHECK:      fleet.attention {{.*}} heads 2 {{.*}}fleet.heads = array<i64: 4, 2>
fleet.var parameter @queries : tensor<3x16xf32>
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x5x3xf32>
  %mask = fleet.feed "mask" : tensor<?x5xi1>
  %key = fleet.random_key "attention"
  %w = fleet.read @queries : tensor<3x16xf32>
  %rows = fleet.reshape %x : tensor<?x5x3xf32> -> tensor<?x3xf32, "5*batch">
  %flat = fleet.matmul %rows, %w : tensor<?x3xf32, "5*batch">, tensor<3x16xf32> -> tensor<?x16xf32, "5*batch">
  %heads = fleet.reshape %flat : tensor<?x16xf32, "5*batch"> -> tensor<?x5x4x4xf32>
  %low = fleet.slice %heads dim 3 from 0 to 2 : tensor<?x5x4x4xf32> -> tensor<?x5x4x2xf32>
  %high = fleet.slice %heads dim 3 from 2 to 4 : tensor<?x5x4x4xf32> -> tensor<?x5x4x2xf32>
  %turned = fleet.concat %high, %low dim 3 : tensor<?x5x4x2xf32>, tensor<?x5x4x2xf32> -> tensor<?x5x4x4xf32>
  %q = fleet.reshape %turned : tensor<?x5x4x4xf32> -> tensor<?x5x16xf32>
  %y:2 = fleet.attention %q, %q, %q, %mask, %key heads 4 dropout 0.0
      : tensor<?x5x16xf32>, tensor<?x5x16xf32>, tensor<?x5x16xf32>, tensor<?x5xi1>, tensor<i64>
  %loss = fleet.reduce sum %y#0 dims [0, 1, 2] : tensor<?x5x16xf32> -> tensor<f32>
  fleet.minimize %loss with {}
}

// -----

// A large parameter that stays whole is named, at the op that needs it so.
// CHECK-LABEL: parameter @large : tensor<512x2048xf32>{{$}}
// CHECK-NEXT:  parameter @small : tensor<512x4xf32>
fleet.var parameter @large : tensor<512x2048xf32>
fleet.var parameter @small : tensor<512x8xf32>
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x512xf32>
  %large = fleet.read @large : tensor<512x2048xf32>
  %small = fleet.read @small : tensor<512x8xf32>
  %wide = fleet.matmul %x, %large : tensor<?x512xf32>, tensor<512x2048xf32> -> tensor<?x2048xf32>
  // expected-warning @below {{tensor_parallel leaves @large (1048576 elements) whole: 'fleet.reduce' needs all of the longest dimension}}
  %most = fleet.reduce max %wide dims [0, 1] : tensor<?x2048xf32> -> tensor<f32>
  %narrow = fleet.matmul %x, %small : tensor<?x512xf32>, tensor<512x8xf32> -> tensor<?x8xf32>
  %sum = fleet.reduce sum %narrow dims [0, 1] : tensor<?x8xf32> -> tensor<f32>
  %loss = fleet.add %most, %sum : tensor<f32>
  fleet.minimize %loss with {}
}

// -----

fleet.func @startup {}
// expected-error @below {{tensor_parallel finds no product or embedding to divide}}
fleet.func @main {}
