// RUN: fleet-opt %s -split-input-file -verify-diagnostics -fleet-set-target=cpu=znver4 \
// RUN:   -fleet-generate-convolutions -fleet-generate-products

#w = #fleet.window<size = [1, 1], strides = [1, 1], padding = [0, 0], dilations = [1, 1],
                   channels_last = true>
!one = tensor<1x1x1x1xf32>
fleet.func @main {
  %x = fleet.feed "x" : !one
  // expected-error @below {{cannot be computed by the algorithm "winograd" on this target}}
  %y = fleet.conv2d %x, %x window #w : !one, !one -> !one attributes {algorithm = "winograd"}
}

// -----

!square = tensor<32x32xf32>
fleet.func @main {
  %x = fleet.feed "x" : !square
  // expected-error @below {{cannot be computed by the algorithm "prepacked" on this target}}
  %y = fleet.matmul %x, %x : !square, !square -> !square attributes {algorithm = "prepacked"}
}
