// Products with given weights, and distances.

#include "fleet/image_layers.h"
#include "fleet/statistics_layers.h"
#include "frontends/composites/networks/parts.h"

namespace fleet::layers {

using namespace parts;  // NOLINT(google-build-using-namespace)

Variable linear(const Variable &x, const Variable &weight, const MaybeVariable &bias, Where where) {
  return compose("linear", where, [&] {
    requireFloats(x);
    const Variable y = matmul(x, weight);
    return bias ? y + *bias : y;
  });
}

Variable bilinear(const Variable &x, const Variable &y, const Variable &weight,
                  const MaybeVariable &bias, Where where) {
  return compose("bilinear", where, [&] {
    requireFloats(x, "the first input", 2, "[batch, features]");
    requireFloats(y, "the second input", 2, "[batch, features]");
    const SizeList wanted = {sizeAlong(weight, 0), sizeAlong(x, 1), sizeAlong(y, 1)};
    require(weight.sizes() == wanted, "the weight must be {}, not {}", to_string(wanted),
            shapeText(weight));
    const Variable halfway = einsum("bi,oij->boj", {x, weight});
    return scaledByChannel(reduce_sum(halfway * unsqueeze(y, 1), {{2}}), {}, bias);
  });
}

Variable lookahead_convolution(const Variable &x, const Variable &filter, Where where) {
  return compose("lookahead_convolution", where, [&] {
    requireFloats(x, "the input", 3, "[batch, length, features]");
    requireFloats(filter, "the filter", 2, "[taps, features]");
    const std::int64_t taps = fixedAlong(filter, 0);
    const Size length = sizeAlong(x, 1);
    const Variable padded = pad_with(x, {0, 0, 0, taps - 1, 0, 0});
    Variable total = x * narrow(filter, 0, 0, 1);
    for (std::int64_t tap = 1; tap < taps; ++tap) {
      const Variable ahead = narrow(padded, 1, tap, length + tap);
      total = total + ahead * narrow(filter, 0, tap, tap + 1);
    }
    return total;
  });
}

Variable normalize(const Variable &x, double p, int axis, double epsilon, Where where) {
  return compose("normalize", where, [&] {
    requireFloats(x);
    return x / elementwise_max(vector_norm(x, p, {{axis}, /*keep_dim=*/true}), epsilon);
  });
}

Variable cosine_similarity(const Variable &x, const Variable &y, int axis, double epsilon,
                           Where where) {
  return compose("cosine_similarity", where, [&] {
    requireFloats(x);
    const std::vector<Variable> both = broadcast_together({x, y});
    const auto dot = [&](int i, int j) { return reduce_sum(both[i] * both[j], {{axis}}); };
    const Variable shared = dot(0, 1);
    const Variable first = dot(0, 0);
    return shared / sqrt(elementwise_max(first * dot(1, 1), epsilon * epsilon));
  });
}

Variable pairwise_distance(const Variable &x, const Variable &y, double p, double epsilon,
                           bool keep_dim, Where where) {
  return compose("pairwise_distance", where, [&] {
    requireFloats(x);
    return vector_norm(x - y + epsilon, p, {{-1}, keep_dim});
  });
}

Variable attention_weights(const Variable &queries, const Variable &keys, const MaybeVariable &mask,
                           Where where) {
  return compose("attention_weights", where, [&] {
    constexpr double kHidden = -1e30;
    requireFloats(queries, "the queries", 4, "[batch, positions, heads, features]");
    requireFloats(keys, "the keys", 4, "[batch, positions, heads, features]");
    const Variable scaled = queries / std::sqrt(static_cast<double>(fixedAlong(queries, 3)));
    const Variable scores = einsum("bqhd,bkhd->bhqk", {scaled, keys});
    if (!mask) return softmax(scores);
    if (mask->dtype() != DType::Bool) return softmax(scores + *mask);
    return layers::where(*mask, softmax(layers::where(*mask, scores, kHidden)), 0.0);
  });
}

}  // namespace fleet::layers
