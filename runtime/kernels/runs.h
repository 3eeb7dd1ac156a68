#pragma once

// Long sums of floats are taken in runs: the terms of a run add up in f32, and the runs in f64. The
// error is then that of one run, however many terms there are.

namespace fleet::runtime {

/// The most terms in a run. Its error is under 16 * 2^-24, or 1e-6, of the sum of their magnitudes.
constexpr int kRunTerms = 16;

}  // namespace fleet::runtime
