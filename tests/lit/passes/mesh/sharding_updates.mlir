// RUN: fleet-opt %s -split-input-file -fleet-sharding=stage=3 -verify-diagnostics | %reparse | FileCheck %s

// An update that no optimizer of Fleet's makes. The padding stays out of its sum.
// CHECK-LABEL: parameter @w : tensor<3xf32>
// CHECK:      buffer @frozen : tensor<5xbf16>
// CHECK:      fleet.all_stack over @sharding ("frozen" = {{.*}} -> tensor<2x5xbf16>
// CHECK:      %[[POWERS:.*]] = fleet.exp %
// CHECK:      %[[MASKED:.*]] = fleet.select %{{.*}}, %[[POWERS]],
// CHECK-NEXT: %[[TERM:.*]] = fleet.reduce sum %[[MASKED]]
// CHECK-NEXT: %[[SUM:.*]] = fleet.all_reduce sum over @sharding ("w.reduce_0" = %[[TERM]]
// CHECK-NEXT: fleet.expand %[[SUM]] {{.*}} -> tensor<3xf32>
// CHECK:      fleet.transpose {{.*}} -> tensor<1024x1024xf32>
module attributes {fleet.mesh = #fleet.mesh<"sharding" = 2>} {
  fleet.group @trainers size 2
  fleet.group @sharding size 2 stride 1
  fleet.var parameter @w : tensor<5xf32>
  fleet.var parameter @large : tensor<1024x1024xf32>
  fleet.var parameter @small : tensor<2x2xf32>
  fleet.var buffer @frozen : tensor<3x3xbf16>
  // expected-warning @below {{sharding leaves @changed (1048576 elements) whole: a hash table, or a variable that the forward pass changes, is not sharded}}
  fleet.var buffer @changed : tensor<1024x1024xf32>
  fleet.func @startup {}
  fleet.func @main {
    %frozen = fleet.read @frozen : tensor<3x3xbf16>
    %wide = fleet.cast %frozen : tensor<3x3xbf16> -> tensor<3x3xf32>
    %total = fleet.reduce sum %wide dims [0, 1] : tensor<3x3xf32> -> tensor<f32>
    %totals = fleet.expand %total dims [] : tensor<f32> -> tensor<1024x1024xf32>
    fleet.write @changed, %totals : tensor<1024x1024xf32>

    %w = fleet.read @w : tensor<5xf32> {optimize @w}
    %powers = fleet.exp %w : tensor<5xf32> {optimize @w}
    %sum = fleet.reduce sum %powers dims [0] : tensor<5xf32> -> tensor<f32> {optimize @w}
    %sums = fleet.expand %sum dims [] : tensor<f32> -> tensor<5xf32> {optimize @w}
    %new = fleet.div %powers, %sums : tensor<5xf32> {optimize @w}
    fleet.write @w, %new : tensor<5xf32> {optimize @w}

    %large = fleet.read @large : tensor<1024x1024xf32> {optimize @large}
    // expected-warning @below {{sharding leaves @large (1048576 elements) whole: 'fleet.transpose' cannot work on a run of the elements}}
    %turned = fleet.transpose %large order [1, 0] : tensor<1024x1024xf32> -> tensor<1024x1024xf32> {optimize @large}
    fleet.write @large, %turned : tensor<1024x1024xf32> {optimize @large}

    %small = fleet.read @small : tensor<2x2xf32> {optimize @small}
    %square = fleet.matmul %small, %small : tensor<2x2xf32>, tensor<2x2xf32> -> tensor<2x2xf32> {optimize @small}
    fleet.write @small, %square : tensor<2x2xf32> {optimize @small}
  }
}
