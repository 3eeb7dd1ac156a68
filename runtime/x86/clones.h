#pragma once

// Attributes that compile a function for several instruction sets. The loader picks the best clone
// that the running processor supports.

#ifdef __SANITIZE_THREAD__
#define FLEET_CLONES(...)  // The loader would pick before the sanitizer is ready.
#else
#define FLEET_CLONES(...) [[gnu::target_clones(__VA_ARGS__, "default")]]
#endif

/// The function's loops use the widest vectors.
#define FLEET_VECTORIZED FLEET_CLONES("arch=x86-64-v4", "arch=x86-64-v3")
/// The function's loops use vectors, and no clone fuses a product with a sum.
#define FLEET_VECTORIZED_UNFUSED FLEET_CLONES("avx2")
/// The function converts half floats with instructions rather than calls.
#define FLEET_CONVERTS_HALVES FLEET_CLONES("arch=x86-64-v3")
