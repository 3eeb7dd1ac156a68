// RUN: fleet-opt %s -fleet-autodiff | %reparse | FileCheck %s

// A chain through every op with a derivative. The checks follow it backwards.

#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>
!row = tensor<?x2xf32>
!pair = tensor<2xf32>

fleet.var parameter @image : tensor<2x4x4xf32>
fleet.var parameter @filter : tensor<2x2x2x2xf32>
fleet.var parameter @scale : !pair
fleet.var parameter @w : tensor<2x2xf32>
fleet.func @startup {}
fleet.func @main {
  %label = fleet.feed "label" : tensor<?x1xi64>
  %image = fleet.read @image : tensor<2x4x4xf32>
  %filter = fleet.read @filter : tensor<2x2x2x2xf32>
  %s = fleet.read @scale : !pair
  %w = fleet.read @w : tensor<2x2xf32>
  %key = fleet.random_key "dropout"

  %x = fleet.expand %image dims [1, 2, 3] : tensor<2x4x4xf32> -> tensor<?x2x4x4xf32>
  %conv = fleet.conv2d %x, %filter window #w : tensor<?x2x4x4xf32>, tensor<2x2x2x2xf32> -> tensor<?x2x3x3xf32>
  %max:2 = fleet.max_pool %conv window #w : tensor<?x2x3x3xf32> -> tensor<?x2x2x2xf32>, tensor<?x2x2x2xi32>
  %avg = fleet.avg_pool %max#0 window #w inclusive : tensor<?x2x2x2xf32> -> tensor<?x2x1x1xf32>
  %flat = fleet.reshape %avg : tensor<?x2x1x1xf32> -> !row
  %train:3 = fleet.batch_norm %flat, %s, %s, %s, %s momentum 0.9 epsilon 0.1 : !row, !pair, !pair, !pair, !pair
  %test:3 = fleet.batch_norm %train#0, %s, %s, %s, %s momentum 0.9 epsilon 0.1 is_test
      : !row, !pair, !pair, !pair, !pair
  %kept = fleet.dropout %test#0, %key rate 0.5 upscale : !row
  %columns = fleet.transpose %kept order [1, 0] : !row -> tensor<2x?xf32>
  %product = fleet.matmul %columns transposed, %w transposed : tensor<2x?xf32>, tensor<2x2xf32> -> !row
  %wide = fleet.concat %product, %product dim 1 : !row, !row -> tensor<?x4xf32>
  %a = fleet.slice %wide dim 1 from 1 to 3 : tensor<?x4xf32> -> !row

  %b = fleet.tanh %a : !row
  %c = fleet.sigmoid %b : !row
  %d = fleet.exp %c : !row
  %e = fleet.sqrt %d : !row
  %f = fleet.log %e : !row
  %g = fleet.cos %f : !row
  %h = fleet.relu %g : !row
  %i = fleet.pow %h, %g : !row
  %j = fleet.div %i, %d : !row
  %k = fleet.sub %j, %d : !row
  %l = fleet.max %k, %a : !row
  %m = fleet.min %l, %b : !row
  %less = fleet.compare lt %m, %a : !row
  %flat_slope = fleet.sign %m : !row
  %n = fleet.select %less, %m, %flat_slope : tensor<?x2xi1>, !row
  %o = fleet.cast %n : !row -> !row
  %p = fleet.log_softmax %o : !row
  %q = fleet.softmax %p : !row
  %first = fleet.cross_entropy %q, %label : !row, tensor<?x1xi64> -> tensor<?x1xf32>
  %second = fleet.softmax_cross_entropy %p, %label : !row, tensor<?x1xi64> -> tensor<?x1xf32>
  %both = fleet.add %first, %second : tensor<?x1xf32>
  %loss = fleet.reduce max %both dims [0, 1] : tensor<?x1xf32> -> tensor<f32>
  fleet.minimize %loss with {}
}

// CHECK:      %[[KEY:.*]] = fleet.random_key
// CHECK:      %[[X:.*]] = fleet.expand
// CHECK:      %{{.*}}, %[[AT:.*]] = fleet.max_pool
// CHECK:      %[[COLUMNS:.*]] = fleet.transpose
// CHECK:      %[[LOSS:.*]] = fleet.reduce max
// CHECK:      %[[SPREAD:.*]] = fleet.expand %[[LOSS]]
// CHECK-NEXT: fleet.compare eq %{{.*}}, %[[SPREAD]]
// CHECK:      fleet.insert %{{.*}} dim 1 at "1" : tensor<?x2xf32>, tensor<?x4xf32>
// CHECK-NEXT: fleet.slice %{{.*}} dim 1 from 0 to 2
// CHECK-NEXT: fleet.slice %{{.*}} dim 1 from 2 to 4
// CHECK-NEXT: %[[DPRODUCT:.*]] = fleet.add
// CHECK-NEXT: %[[DW:.*]] = fleet.matmul %[[DPRODUCT]] transposed, %[[COLUMNS]] transposed
// CHECK-NEXT: fleet.grad @w = %[[DW]]
// CHECK-NEXT: %[[DCOLUMNS:.*]] = fleet.matmul %{{.*}} transposed, %[[DPRODUCT]] transposed
// CHECK-NEXT: %[[DKEPT:.*]] = fleet.transpose %[[DCOLUMNS]] order [1, 0]
// CHECK-NEXT: fleet.dropout %[[DKEPT]], %[[KEY]] rate 0.5 upscale
// CHECK:      %[[DFLAT:[a-z_]+]], {{.*}} = fleet.batch_norm_grad
// CHECK:      %[[DAVG:.*]] = fleet.reshape %[[DFLAT]]
// CHECK-NEXT: %[[DMAX:.*]] = fleet.avg_pool_grad %[[DAVG]] {{.*}} inclusive
// CHECK-NEXT: %[[DCONV:.*]] = fleet.max_pool_grad %[[DMAX]], %[[AT]]
// CHECK-NEXT: %[[DFILTER:.*]] = fleet.conv2d_grad_filter %[[X]], %[[DCONV]]
// CHECK-NEXT: fleet.grad @filter = %[[DFILTER]]
// CHECK-NEXT: %[[DX:.*]] = fleet.conv2d_grad_input %[[DCONV]]
// CHECK-NEXT: %[[DIMAGE:.*]] = fleet.reduce sum %[[DX]] dims [0]
// CHECK-NEXT: fleet.grad @image = %[[DIMAGE]]
// CHECK:      fleet.grad @scale
