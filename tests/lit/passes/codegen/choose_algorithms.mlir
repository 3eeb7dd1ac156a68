// DEFINE: %{choose} = -fleet-choose-algorithms | %reparse | FileCheck %s --check-prefix
// RUN: fleet-opt %s -fleet-set-target=cpu=x86-64-v2 %{choose} V2
// RUN: fleet-opt %s -fleet-set-target=cpu=znver3 %{choose} AVX2
// RUN: fleet-opt %s -fleet-set-target=cpu=skylake-avx512 %{choose}es AVX512,WIDENED
// RUN: fleet-opt %s -fleet-set-target=cpu=znver4 %{choose}es AVX512,BF16
// RUN: fleet-opt %s -fleet-set-target=gpu -fleet-use-gpu-libraries %{choose} GPU
// RUN: fleet-opt %s -fleet-set-target=cpu=znver3 -fleet-choose-algorithms=convolutions=library \
// RUN:   | FileCheck %s --check-prefix LIBRARY
// RUN: not fleet-opt %s -fleet-set-target -fleet-choose-algorithms=convolutions=fast 2>&1 \
// RUN:   | FileCheck %s --check-prefix OPTION
// OPTION: error: convolutions must be auto, generated or library, not 'fast'

// V2-COUNT-8: algorithm = "onednn"
// GPU-COUNT-4: fleet.matmul {{.*}}algorithm = "cublaslt"
// GPU-COUNT-4: fleet.cudnn_conv {{.*}}algorithm = "cudnn"

#plain = #fleet.window<size = [3, 3], strides = [1, 1], padding = [1, 1], dilations = [1, 1],
                       channels_last = true>
#dilated = #fleet.window<size = [3, 3], strides = [1, 1], padding = [2, 2], dilations = [2, 2],
                         channels_last = true>
!rows = tensor<?x64xf32>
!images = tensor<?x8x8x16xf32>
!filter = tensor<16x16x3x3xf32>

fleet.func @main {
  %x = fleet.feed "x" : !rows
  %w = fleet.feed "w" : tensor<64x64xf32>
  // AVX2:   fleet.matmul {{.*}}algorithm = "packed_or_onednn"
  // AVX512: fleet.matmul {{.*}}algorithm = "skip_zeros_or_onednn"
  %dynamic = fleet.matmul %x, %w : !rows, tensor<64x64xf32> -> !rows
  fleet.name "dynamic" = %dynamic : !rows

  // AVX2:   fleet.matmul {{.*}}algorithm = "packed"
  // AVX512: fleet.matmul {{.*}}algorithm = "skip_zeros_or_onednn"
  %static = fleet.matmul %x transposed, %x : !rows, !rows -> tensor<64x64xf32>
  fleet.name "static" = %static : tensor<64x64xf32>

  // AVX2:   fleet.matmul {{.*}}algorithm = "onednn"
  // AVX512: fleet.matmul {{.*}}algorithm = "onednn"
  %v = fleet.feed "v" : tensor<64x11xf32>
  %narrow = fleet.matmul %x, %v : !rows, tensor<64x11xf32> -> tensor<?x11xf32>
  fleet.name "narrow" = %narrow : tensor<?x11xf32>

  // AVX2:    fleet.matmul {{.*}}algorithm = "packed"
  // WIDENED: fleet.matmul {{.*}}algorithm = "skip_zeros_or_onednn"
  // BF16:    fleet.matmul {{.*}}algorithm = "onednn"
  %h = fleet.cast %w : tensor<64x64xf32> -> tensor<64x64xbf16>
  %half = fleet.matmul %h, %h : tensor<64x64xbf16>, tensor<64x64xbf16> -> tensor<64x64xbf16>
  %wide = fleet.cast %half : tensor<64x64xbf16> -> tensor<64x64xf32>
  fleet.name "half" = %wide : tensor<64x64xf32>

  // AVX2:    fleet.conv2d {{.*}}algorithm = "winograd"
  // AVX512:  fleet.conv2d {{.*}}algorithm = "winograd"
  // LIBRARY: fleet.conv2d {{.*}}algorithm = "packed"
  %images = fleet.feed "images" : !images
  %filter = fleet.feed "filter" : !filter
  %y = fleet.conv2d %images, %filter window #plain : !images, !filter -> !images
  fleet.name "y" = %y : !images

  // AVX2:    fleet.conv2d {{.*}}algorithm = "onednn"
  // AVX512:  fleet.conv2d {{.*}}algorithm = "onednn"
  // LIBRARY: fleet.conv2d {{.*}}algorithm = "onednn"
  %spread = fleet.conv2d %images, %filter window #dilated : !images, !filter -> !images
  fleet.name "spread" = %spread : !images

  // AVX2:   fleet.conv2d {{.*}}algorithm = "direct"
  // AVX512: fleet.conv2d {{.*}}algorithm = "direct"
  %few = fleet.feed "few" : tensor<2x16x3x3xf32>
  %thin = fleet.conv2d %images, %few window #plain : !images, tensor<2x16x3x3xf32> -> tensor<?x8x8x2xf32>
  fleet.name "thin" = %thin : tensor<?x8x8x2xf32>

  // AVX2:    fleet.conv2d {{.*}}algorithm = "winograd"
  // WIDENED: fleet.conv2d {{.*}}algorithm = "winograd"
  // BF16:    fleet.conv2d {{.*}}algorithm = "direct_bf16"
  %a = fleet.cast %images : !images -> tensor<?x8x8x16xbf16>
  %b = fleet.cast %filter : !filter -> tensor<16x16x3x3xbf16>
  %c = fleet.conv2d %a, %b window #plain
      : tensor<?x8x8x16xbf16>, tensor<16x16x3x3xbf16> -> tensor<?x8x8x16xbf16>
  %paired = fleet.cast %c : tensor<?x8x8x16xbf16> -> !images
  fleet.name "paired" = %paired : !images
}
