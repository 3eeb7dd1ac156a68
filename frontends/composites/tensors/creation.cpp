// Regular and random tensors.

#include "fleet/creation_layers.h"
#include "fleet/statistics_layers.h"
#include "frontends/composites/tensors/parts.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

/// The random bits in a uniform float.
constexpr int kBitsOfDraw = 24;
/// Below this rate, a Poisson count is all but never above three times the rate.
constexpr int kSmallRate = 12;

Variable scalarOf(const Operand &x, DType dtype) { return reshape_to(asType(x, dtype), {}); }

/// Draws int64 numbers below 2^`bits`.
Variable randomBits(const SizeList &sizes, int bits) {
  Variable number = full({}, 0, DType::Int64);
  for (; bits > 0; bits -= kBitsOfDraw) {
    const double range = std::ldexp(1, std::min(bits, kBitsOfDraw));
    number = number * range + cast(random_uniform(sizes) * range, DType::Int64);
  }
  return number;
}

}  // namespace

Variable full_like(const Variable &x, double value, std::optional<DType> dtype, Where where) {
  return compose("full_like", where,
                 [&] { return full(x.sizes(), value, dtype.value_or(x.dtype())); });
}

Variable progression(const Operand &start, const Operand &step, const Size &count, DType dtype,
                     Where where) {
  return compose("arange", where, [&] {
    const DType exact = is_float(dtype) ? DType::Float32 : DType::Int64;
    Variable numbers = cast(iota({count}, 0), exact);
    if (step.variable || step.number != 1) numbers = numbers * scalarOf(step, exact);
    if (start.variable || start.number != 0) numbers = numbers + scalarOf(start, exact);
    return cast(numbers, dtype);
  });
}

Variable linspace(const Operand &first, const Operand &last, const Size &count, Where where) {
  return compose("linspace", where, [&] {
    const Variable begin = scalarOf(first, DType::Float32);
    const Variable end = scalarOf(last, DType::Float32);
    const Variable gaps = asType(valueOf(count - 1), DType::Float32);
    const Variable done = cast(iota({count}, 0), DType::Float32);
    // Dividing last keeps the numbers exact that are integers.
    const auto way = [&](const Variable &n) {
      return (end - begin) * n / elementwise_max(gaps, 1);
    };
    return pick(less_equal(done * 2, gaps), begin + way(done), end - way(gaps - done));
  });
}

Variable eye(const Size &rows, const Size &columns, DType dtype, Where where) {
  return compose("eye", where, [&] {
    return cast(equal(countAlong(rows, 0, 2), countAlong(columns, 1, 2)), dtype);
  });
}

std::vector<Variable> meshgrid(const std::vector<Variable> &vectors, Where where) {
  return compose("meshgrid", where, [&] {
    std::vector<Variable> lines;
    for (const Variable &vector : vectors) {
      if (rankOf(vector) > 1)
        refuse(fmt::format("shape {} is no vector's", to_string(vector.sizes())));
      SizeList sizes(vectors.size(), 1);
      sizes[lines.size()] = product(vector.sizes());
      lines.push_back(reshape_to(vector, sizes));
    }
    return broadcast_together(lines);
  });
}

Variable vandermonde(const Variable &x, const Size &columns, Where where) {
  return compose("vander", where, [&] {
    if (rankOf(x) != 1) refuse(fmt::format("shape {} is no vector's", to_string(x.sizes())));
    const Variable factors = pick(equal(iota({columns}, 0), 0), 1, unsqueeze(x, 1));
    return cumulate(factors, 1, Cumulation::Product);
  });
}

Variable random_between(const SizeList &sizes, const Operand &low, const Operand &high,
                        Where where) {
  return compose("uniform", where, [&] {
    const Variable least = asType(low, DType::Float32);
    return least + (asType(high, DType::Float32) - least) * random_uniform(sizes);
  });
}

Variable random_around(const SizeList &sizes, const Operand &mean, const Operand &deviation,
                       Where where) {
  return compose("normal", where, [&] {
    return asType(mean, DType::Float32) + asType(deviation, DType::Float32) * random_normal(sizes);
  });
}

Variable random_integers(const SizeList &sizes, std::int64_t low, std::int64_t high, Where where) {
  return compose("randint", where, [&] {
    if (low >= high)
      refuse(fmt::format("low must be below high, but they are {} and {}", low, high));
    // With many more bits than the range has, no number is noticeably favoured.
    const double range = static_cast<double>(high) - static_cast<double>(low);
    const Variable bits = randomBits(sizes, range < 0x1p32 ? 2 * kBitsOfDraw : 63);
    return remainder(bits, range) + static_cast<double>(low);
  });
}

Variable random_permutation(const Size &count, Where where) {
  return compose("randperm", where,
                 [&] { return argsort(randomBits({count}, 2 * kBitsOfDraw), 0); });
}

Variable random_bernoulli(const Variable &probabilities, Where where) {
  return inFloat32("bernoulli", where, probabilities, [](const Variable &p) {
    return cast(less_than(random_uniform(p.sizes()), p), DType::Float32);
  });
}

// Both ways invert the distribution function. That for large rates is the expansion in Giles,
// "Approximation of the inverse Poisson cumulative distribution function", 2016.
Variable random_poisson(const Variable &rates, Where where) {
  return inFloat32("poisson", where, rates, [](const Variable &given) {
    const Variable rate = detach(given);
    Variable rest = random_uniform(rate.sizes());
    Variable chance = exp(-rate);
    Variable count = full({}, 0);
    for (int k = 1; k <= 3 * kSmallRate; ++k) {
      rest = rest - chance;
      chance = chance * rate * (1.0 / k);
      // Rounding may leave a rest that no later chance uses up.
      const Variable goesOn = bitwise_and(greater_equal(rest, 0), greater_than(chance, 0x1p-26));
      count = count + cast(goesOn, DType::Float32);
    }
    const Variable w = random_normal(rate.sizes());
    const Variable root = sqrt(rate);
    const Variable large =
        rate + root * w + (square(w) + 2) / 6 - w * (square(w) + 2) / (72 * root);
    return pick(less_than(rate, kSmallRate), count, elementwise_max(floor(large), 0));
  });
}

Variable random_choice(const Variable &weights, std::int64_t count, bool replacement, Where where) {
  return compose("multinomial", where, [&] {
    if (count < 1) refuse(fmt::format("cannot draw {} samples", count));
    const Variable w = detach(cast(weights, DType::Float32));
    SizeList sizes = w.sizes();
    if (replacement) {
      const Variable sums = cumulate(w, -1, Cumulation::Sum);
      const Size classes = std::exchange(sizes.back(), count);
      const Variable total = narrow(sums, -1, classes - 1, classes);
      return search_sorted(sums, random_uniform(sizes) * total, /*right=*/true);
    }
    // Each position waits for an exponential time at the rate of its weight, and the first win.
    const Variable times = pick(greater_than(w, 0), -log1p(-random_uniform(sizes)) / w, kInfinity);
    return argsort(times, -1, false, count);
  });
}

}  // namespace fleet::layers
