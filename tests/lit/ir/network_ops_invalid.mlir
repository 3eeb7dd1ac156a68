// RUN: fleet-opt %s -split-input-file -verify-diagnostics

// conv2d (C1): four dimensions.
#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>
%x = fleet.empty : tensor<3x4x4xf32>
%f = fleet.empty : tensor<8x3x2x2xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{expected a batch of images with four dimensions, not [3, 4, 4]}}
%y = fleet.conv2d %x, %f window #w : tensor<3x4x4xf32>, tensor<8x3x2x2xf32> -> tensor<?x8x3x3xf32>

// -----

// conv2d (C1): the window fits.
#w = #fleet.window<size = [5, 5], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>
%x = fleet.empty : tensor<?x3x4x4xf32>
%f = fleet.empty : tensor<8x3x5x5xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{a window of [5, 5] does not fit images of shape [batch, 3, 4, 4]}}
%y = fleet.conv2d %x, %f window #w : tensor<?x3x4x4xf32>, tensor<8x3x5x5xf32> -> tensor<?x8x3x3xf32>

// -----

// conv2d (C2)
#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>
%x = fleet.empty : tensor<?x3x4x4xf32>
%f = fleet.empty : tensor<8x1x2x2xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{images of shape [batch, 3, 4, 4] need a filter of [3, 2, 2] for each output, not [8, 1, 2, 2]}}
%y = fleet.conv2d %x, %f window #w : tensor<?x3x4x4xf32>, tensor<8x1x2x2xf32> -> tensor<?x8x3x3xf32>

// -----

// conv2d (C3)
#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [0, 0], dilations = [1, 1], ceil = true>
%x = fleet.empty : tensor<?x3x4x4xf32>
%f = fleet.empty : tensor<8x3x2x2xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{a convolution's window cannot use 'ceil'}}
%y = fleet.conv2d %x, %f window #w : tensor<?x3x4x4xf32>, tensor<8x3x2x2xf32> -> tensor<?x8x3x3xf32>

// -----

// conv2d_grad_input (C1)
#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>
%dy = fleet.empty : tensor<?x8x4x4xf32>
%f = fleet.empty : tensor<8x3x2x2xf32>
// expected-error @below {{needs a gradient of shape [batch, 8, 3, 3], not [batch, 8, 4, 4]}}
%dx = fleet.conv2d_grad_input %dy, %f window #w : tensor<?x8x4x4xf32>, tensor<8x3x2x2xf32> -> tensor<?x3x4x4xf32>

// -----

// conv2d_grad_filter (C1)
#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>
%x = fleet.empty : tensor<?x3x4x4xf32>
%dy = fleet.empty : tensor<?x7x3x3xf32>
// expected-error @below {{needs a gradient of shape [batch, 8, 3, 3], not [batch, 7, 3, 3]}}
%df = fleet.conv2d_grad_filter %x, %dy window #w : tensor<?x3x4x4xf32>, tensor<?x7x3x3xf32> -> tensor<8x3x2x2xf32>

// -----

// max_pool (C1)
#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>
%x = fleet.empty : tensor<1x?x4x4xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{expected a batch of images with four dimensions, not [1, batch, 4, 4]}}
%y:2 = fleet.max_pool %x window #w : tensor<1x?x4x4xf32> -> tensor<?x3x3x3xf32>, tensor<?x3x3x3xi32>

// -----

// max_pool (C2): no dilation.
#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [0, 0], dilations = [2, 2]>
%x = fleet.empty : tensor<?x3x4x4xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{a pooling window must be undilated and exceed its padding}}
%y:2 = fleet.max_pool %x window #w : tensor<?x3x4x4xf32> -> tensor<?x3x3x3xf32>, tensor<?x3x3x3xi32>

// -----

// max_pool (C2): at most 1024 elements.
#w = #fleet.window<size = [33, 33], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>
%x = fleet.empty : tensor<?x3x35x35xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{a pooling window may have at most 1024 elements}}
%y:2 = fleet.max_pool %x window #w : tensor<?x3x35x35xf32> -> tensor<?x3x3x3xf32>, tensor<?x3x3x3xi32>

// -----

// avg_pool, by max_pool (C2): larger than its padding.
#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [2, 0], dilations = [1, 1]>
%x = fleet.empty : tensor<?x3x4x4xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{a pooling window must be undilated and exceed its padding}}
%y = fleet.avg_pool %x window #w : tensor<?x3x4x4xf32> -> tensor<?x3x3x3xf32>

// -----

// max_pool_grad (C1)
#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>
%dy = fleet.empty : tensor<?x3x3x3xf32>
%at = fleet.empty : tensor<?x3x2x2xi32>
// expected-error @below {{needs positions of shape [batch, 3, 3, 3], not [batch, 3, 2, 2]}}
%dx = fleet.max_pool_grad %dy, %at window #w : tensor<?x3x3x3xf32>, tensor<?x3x2x2xi32> -> tensor<?x3x4x4xf32>

// -----

// avg_pool_grad (C1)
#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>
%dy = fleet.empty : tensor<?x3x2x2xf32>
// expected-error @below {{needs a gradient of shape [batch, 3, 3, 3], not [batch, 3, 2, 2]}}
%dx = fleet.avg_pool_grad %dy window #w : tensor<?x3x2x2xf32> -> tensor<?x3x4x4xf32>

// -----

// batch_norm (C1)
%x = fleet.empty : tensor<?x3xf32>
%c = fleet.empty : tensor<4xf32>
// expected-error @below {{batch norm on shape [batch, 3] needs a value for each channel in dimension 1, not [4]}}
%y:3 = fleet.batch_norm %x, %c, %c, %c, %c momentum 0.9 epsilon 0.1
    : tensor<?x3xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>

// -----

// batch_norm_grad (C1): the gradient.
%x = fleet.empty : tensor<?x3xf32>
%c = fleet.empty : tensor<3xf32>
%dy = fleet.empty : tensor<?x4xf32>
// expected-error @below {{needs a gradient of shape [batch, 3], not [batch, 4]}}
%y:3 = fleet.batch_norm_grad %x, %c, %dy epsilon 0.1 : tensor<?x3xf32>, tensor<3xf32>, tensor<?x4xf32>

// -----

// batch_norm_grad (C1): the scale.
%x = fleet.empty : tensor<?x3xf32>
%c = fleet.empty : tensor<4xf32>
// expected-error @below {{needs a value for each channel in dimension 1, not [4]}}
%y:3 = fleet.batch_norm_grad %x, %c, %x epsilon 0.1 : tensor<?x3xf32>, tensor<4xf32>, tensor<?x3xf32>

// -----

// dropout (C1)
%x = fleet.empty : tensor<?xf32>
%key = fleet.empty : tensor<i64>
// expected-error @below {{needs a rate from 0 to 1, not 1.5}}
%y = fleet.dropout %x, %key rate 1.5 : tensor<?xf32>

// -----

// log_softmax (C1)
%x = fleet.empty : tensor<f32>
// expected-error @below {{runs along a dimension that [] lacks}}
%y = fleet.log_softmax %x : tensor<f32>

// -----

// cross_entropy (C1)
%x = fleet.empty : tensor<?x3xf32>
%label = fleet.empty : tensor<?xi64>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{predictions of shape [batch, 3] need labels of shape [batch, 1], not [batch]}}
%y = fleet.cross_entropy %x, %label : tensor<?x3xf32>, tensor<?xi64> -> tensor<?xf32>

// -----

// softmax_cross_entropy (C1)
%x = fleet.empty : tensor<f32>
%label = fleet.empty : tensor<3x1xi64>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{the classes must be a last dimension}}
%y = fleet.softmax_cross_entropy %x, %label : tensor<f32>, tensor<3x1xi64> -> tensor<3x1xf32>

// -----

// in_top_k (C1)
%x = fleet.empty : tensor<?x3xf32>
%label = fleet.empty : tensor<?x3xi64>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{need labels of shape [batch, 1], not [batch, 3]}}
%y = fleet.in_top_k %x, %label k 1 : tensor<?x3xf32>, tensor<?x3xi64> -> tensor<?x3xf32>

// -----

// in_top_k looks at one class or more.
%x = fleet.empty : tensor<?x3xf32>
%label = fleet.empty : tensor<?x1xi64>
// expected-error @below {{whose value is positive}}
%y = fleet.in_top_k %x, %label k 0 : tensor<?x3xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
