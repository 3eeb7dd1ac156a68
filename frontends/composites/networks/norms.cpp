#include "fleet/image_layers.h"
#include "fleet/indexing_layers.h"
#include "fleet/statistics_layers.h"
#include "frontends/composites/networks/parts.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

/// `x` with its last `dims` dimensions joined.
Variable asRows(const Variable &x, int dims) {
  requireFloats(x);
  require(dims >= 1 && dims <= rankOf(x), "cannot normalise the last {} dimensions of {}", dims,
          shapeText(x));
  return dims == 1 ? x : flatten(x, -dims);
}

Variable shapedLike(const Variable &rows, const Variable &x) {
  return rankOf(rows) == rankOf(x) ? rows : reshape_to(rows, x.sizes());
}

/// With `keeps`, the improved vectors are assigned to `u` and `v`.
Variable overSpectrum(const Variable &weight, const Variable &u, const Variable &v, int axis,
                      int iterations, double epsilon, bool keeps) {
  requireFloats(weight, "the weight");
  require(iterations >= 0, "the power method cannot take {} steps", iterations);
  const Variable matrix =
      reshape_to(move_axes(weight, {axis}, {0}), {fixedAlong(weight, axis), -1});
  const auto unit = [&](const Variable &vector) {
    return detach(vector / (vector_norm(vector) + epsilon));
  };
  Variable left = detach(u);
  Variable right = detach(v);
  for (int step = 0; step < iterations; ++step) {
    right = unit(matmul(left, matrix));
    left = unit(matmul(matrix, right));
  }
  if (keeps && iterations > 0) {
    assign(u, left);
    assign(v, right);
  }
  return weight / reduce_sum(left * matmul(matrix, right));
}

}  // namespace

Variable normalize_channels(const Variable &x, const MaybeVariable &scale,
                            const MaybeVariable &bias, const Variable &mean,
                            const Variable &variance, double momentum, double epsilon, bool is_test,
                            Where where) {
  return compose("normalize_channels", where, [&] {
    const Variable scales = scale ? *scale : full({sizeAlong(x, 1)}, 1);
    const Variable biases = bias ? *bias : full({sizeAlong(x, 1)}, 0);
    return normalize_batch(x, scales, biases, mean, variance, momentum, epsilon, is_test);
  });
}

Variable normalize_last(const Variable &x, int dims, const MaybeVariable &scale,
                        const MaybeVariable &bias, double epsilon, Where where) {
  return compose("normalize_last", where, [&] {
    const Variable rows = asRows(x, dims);
    const auto vector = [&](const MaybeVariable &given, const char *what) -> MaybeVariable {
      return given ? MaybeVariable(oneForEach(*given, what, rows, -1)) : std::nullopt;
    };
    const MaybeVariable scales = vector(scale, "the weight");
    return shapedLike(normalize_rows(rows, scales, vector(bias, "the bias"), epsilon), x);
  });
}

Variable normalize_groups(const Variable &x, std::int64_t groups, const MaybeVariable &scale,
                          const MaybeVariable &bias, double epsilon, Where where) {
  return compose("normalize_groups", where, [&] {
    requireFloats(x);
    const std::int64_t channels = fixedAlong(x, 1);
    require(groups > 0 && channels % groups == 0, "{} groups do not divide {} channels", groups,
            channels);
    const Variable rows = reshape_to(x, {sizeAlong(x, 0), groups, -1});
    return scaledByChannel(reshape_to(normalize_rows(rows, {}, {}, epsilon), x.sizes()), scale,
                           bias);
  });
}

Variable rms_norm(const Variable &x, int dims, const MaybeVariable &scale, double epsilon,
                  Where where) {
  return compose("rms_norm", where, [&] {
    require(epsilon >= 0, "epsilon cannot be negative, but is {}", epsilon);
    const Variable rows = as(asRows(x, dims), DType::Float32);
    Variable y = rows * rsqrt(reduce_mean(rows * rows, {{-1}, /*keep_dim=*/true}) + epsilon);
    if (scale) y = y * oneForEach(*scale, "the weight", y, -1);
    return shapedLike(as(y, x.dtype()), x);
  });
}

Variable local_response_norm(const Variable &x, std::int64_t size, double alpha, double beta,
                             double k, Where where) {
  return compose("local_response_norm", where, [&] {
    requireFloats(x);
    require(size > 0, "the size must be 1 or more, not {}", size);
    const std::int64_t channels = fixedAlong(x, 1);
    const std::int64_t before = std::min(size / 2, channels - 1);
    const std::int64_t after = std::min((size - 1) / 2, channels - 1);
    SizeList padding = {0, 0, before, after};
    padding.resize(2 * x.shape().size());
    const Variable squares = pad_with(x * x, padding);
    Variable total = narrow(squares, 1, 0, channels);
    for (std::int64_t first = 1; first <= before + after; ++first)
      total = total + narrow(squares, 1, first, first + channels);
    return x * exp(log(total * (alpha / static_cast<double>(size)) + k) * -beta);
  });
}

Variable normalize_by_sums(const Variable &x, const Variable &steps, const Variable &means,
                           const Variable &variances, double decay, double epsilon, Where where) {
  return compose("normalize_by_sums", where, [&] {
    requireFloats(x, "the input", 2, "[batch, channels]");
    const Variable centred = x - means / steps;
    const Variable y = centred * sqrt(steps / variances);
    const Variable spread = reduce_mean(centred * centred, {{0}}) + epsilon;
    assign(variances, detach(variances * decay + spread));
    const Variable centre = reduce_mean(x, {{0}});
    assign(means, detach(means * decay + centre));
    assign(steps, steps * decay + 1);
    return y;
  });
}

Variable normalize_spectrum(const Variable &weight, const Variable &u, const Variable &v, int axis,
                            int iterations, double epsilon, Where where) {
  return compose("normalize_spectrum", where, [&] {
    return overSpectrum(weight, u, v, axis, iterations, epsilon, /*keeps=*/false);
  });
}

Variable track_spectrum(const Variable &weight, const Variable &u, const Variable &v, int axis,
                        int iterations, double epsilon, Where where) {
  return compose("track_spectrum", where, [&] {
    return overSpectrum(weight, u, v, axis, iterations, epsilon, /*keeps=*/true);
  });
}

}  // namespace fleet::layers
