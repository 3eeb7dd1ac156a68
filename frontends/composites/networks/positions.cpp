// Layers about the positions of a sequence.

#include "fleet/sequence_layers.h"
#include "frontends/composites/networks/parts.h"

namespace fleet::layers {

using namespace parts;  // NOLINT(google-build-using-namespace)

Variable rotary_embedding(const Variable &x, const MaybeVariable &positions, double base,
                          bool interleaved, Where where) {
  return compose("rotary_embedding", where, [&] {
    requireFloats(x, "the input", 4, "[batch, length, heads, features]");
    const std::int64_t half = fixedAlong(x, 3) / 2;
    require(fixedAlong(x, 3) == 2 * half, "{} features make no pairs", fixedAlong(x, 3));
    require(base > 0, "the base must be above 0, not {}", base);
    const Variable places = positions ? *positions : counting(sizeAlong(x, 1));
    require(rankOf(places) == 1 || rankOf(places) == 2,
            "the positions must be [batch, length] or [length], not {}", shapeText(places));
    const Variable rates =
        1 / elementwise_pow(base, counting(half, DType::Float32) / static_cast<double>(half));
    Variable angles = alignedAt(as(places, DType::Float32), 2 - rankOf(places), 4) * rates;

    const SizeList sizes = x.sizes();
    Variable pairs = as(x, DType::Float32);
    if (interleaved) {
      pairs = reshape_to(pairs, {sizes[0], sizes[1], sizes[2], half, 2});
      angles = unsqueeze(angles, -1);
    }
    const std::vector<Variable> parts = chunk(pairs, 2, -1);
    const Variable cosines = cos(angles);
    const Variable sines = sin(angles);
    const Variable turned =
        concat({parts[0] * cosines - parts[1] * sines, parts[1] * cosines + parts[0] * sines}, -1);
    return as(interleaved ? reshape_to(turned, sizes) : turned, x.dtype());
  });
}

Variable length_mask(const Variable &lengths, const Size &length, Where where) {
  return compose("length_mask", where, [&] {
    const Variable ends = unsqueeze(lengths, -1);
    return less_than(counting(length, lengths.dtype()), ends);
  });
}

Variable gather_tree(const Variable &ids, const Variable &parents, Where where) {
  return compose("gather_tree", where, [&] {
    require(rankOf(ids) == 3 && rankOf(parents) == 3,
            "ids and parents must be [steps, batch, beams], not {} and {}", shapeText(ids),
            shapeText(parents));
    const std::vector<int> swapped = {1, 0, 2};
    const ScanResult traced =
        scan({transpose(ids, swapped), transpose(integers(parents, "parents"), swapped)},
             {iota({sizeAlong(ids, 1), sizeAlong(ids, 2)}, 1)},
             [](const Variables &now, const Variables &beams) {
               return ScanResult{{gather_along(now[0], beams[0], 1, Bounds::Skip)},
                                 {gather_along(now[1], beams[0], 1, Bounds::Skip)}};
             },
             {.is_reverse = true});
    return transpose(traced.outputs[0], swapped);
  });
}

}  // namespace fleet::layers
