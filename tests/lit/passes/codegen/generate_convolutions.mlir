// RUN: fleet-opt %s -split-input-file -fleet-set-target=cpu=x86-64-v3 -fleet-choose-layout \
// RUN:   -fleet-choose-algorithms -fleet-generate-convolutions | %reparse | FileCheck %s

// CHECK-LABEL: "generated"
// CHECK-NOT: fleet.conv2d
// CHECK:     fleet.launch {{.*}}algorithm = "winograd"
// CHECK:     fleet.name "y"
// CHECK:     fleet.launch {{.*}}algorithm = "winograd"
// CHECK:     fleet.name "dx"
// CHECK:     fleet.launch {{.*}}algorithm = "winograd"
// CHECK:     fleet.name "df"
// CHECK:     module @kernels
// CHECK:       vector<8xf32>
#w = #fleet.window<size = [3, 3], strides = [1, 1], padding = [1, 1], dilations = [1, 1]>
!images = tensor<?x16x8x8xf32>
!filter = tensor<16x16x3x3xf32>
fleet.func @main {
  %x = fleet.feed "generated" : !images
  %f = fleet.feed "filter" : !filter
  %y = fleet.conv2d %x, %f window #w : !images, !filter -> !images
  fleet.name "y" = %y : !images
  %dx = fleet.conv2d_grad_input %y, %f window #w : !images, !filter -> !images
  fleet.name "dx" = %dx : !images
  %df = fleet.conv2d_grad_filter %x, %y window #w : !images, !images -> !filter
  fleet.name "df" = %df : !filter
}

// -----

// CHECK-LABEL: "dilated"
// CHECK: fleet.conv2d
#w = #fleet.window<size = [3, 3], strides = [1, 1], padding = [2, 2], dilations = [2, 2]>
!images = tensor<?x16x8x8xf32>
fleet.func @main {
  %x = fleet.feed "dilated" : !images
  %f = fleet.feed "filter" : tensor<16x16x3x3xf32>
  %y = fleet.conv2d %x, %f window #w : !images, tensor<16x16x3x3xf32> -> !images
  fleet.name "y" = %y : !images
}

// -----

// A filter that no step changes is packed before the scan.
// CHECK-LABEL: "recurrent"
// CHECK:      fleet.launch @kernels::@winograd_pack
// CHECK:      fleet.scan
// CHECK-NOT:  winograd_pack
// CHECK:      fleet.yield
#w = #fleet.window<size = [3, 3], strides = [1, 1], padding = [1, 1], dilations = [1, 1]>
!images = tensor<?x16x8x8xf32>
fleet.func @main {
  %x = fleet.feed "recurrent" : !images
  %f = fleet.feed "filter" : tensor<16x16x3x3xf32>
  %last = fleet.scan "3" carry(%x) over() : (!images) -> !images {
  ^step(%h: !images):
    %y = fleet.conv2d %h, %f window #w : !images, tensor<16x16x3x3xf32> -> !images
    fleet.yield %y : !images
  }
  fleet.name "last" = %last : !images
}
