#pragma once

/// Compiles a function for these targets too, of which the loader picks the best.
#ifdef __SANITIZE_THREAD__
#define FLEET_CLONES(...)  // The loader would pick before the sanitizer is ready.
#else
#define FLEET_CLONES(...) [[gnu::target_clones(__VA_ARGS__, "default")]]
#endif
