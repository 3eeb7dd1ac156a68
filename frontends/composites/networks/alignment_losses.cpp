// The losses of labels whose frames are not known.

#include "fleet/loss_layers.h"
#include "fleet/sequence_layers.h"
#include "frontends/composites/networks/parts.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

Variable lengthsOf(const Variable &lengths) {
  require(rankOf(lengths) == 1, "lengths must be [batch], not {}", shapeText(lengths));
  return integers(lengths, "the lengths");
}

/// `label` with `padding` past each sample's length.
Variable paddedLabels(const Variable &label, const Variable &lengths, std::int64_t padding) {
  require(rankOf(label) == 2, "the label must be [batch, length], not {}", shapeText(label));
  const Variable isPresent = length_mask(lengthsOf(lengths), sizeAlong(label, 1));
  return where(isPresent, integers(label, "the label"), valueOf(padding));
}

}  // namespace

Variable ctc_loss_by_lengths(const Variable &logits, const Variable &label, const Variable &frames,
                             const Variable &label_lengths, std::int64_t blank, bool per_frame,
                             Where where) {
  return compose("ctc_loss", where, [&] {
    requireFloats(logits, "the logits", 3, "[batch, frames, classes]");
    const Variable mask = length_mask(lengthsOf(frames), sizeAlong(logits, 1));
    const Variable losses =
        squeeze(ctc_loss(logits, paddedLabels(label, label_lengths, -1), {blank, mask}), {1});
    return per_frame ? withValue(losses / cast(frames, DType::Float32), losses) : losses;
  });
}

Variable transducer_loss(const Variable &input, const Variable &label, const Variable &frames,
                         const Variable &label_lengths, std::int64_t blank, double fast_emit,
                         Where where) {
  constexpr double kNever = -1e30;  // The logarithm of 0, which can be subtracted from itself.
  return compose("transducer_loss", where, [&] {
    requireFloats(input, "the input", 4, "[batch, frames, length + 1, classes]");
    const SizeList sizes = input.sizes();
    require(blank >= 0 && blank < fixedAlong(input, 3), "the blank, {}, is not one of {} classes",
            blank, fixedAlong(input, 3));
    const Variable blanks = squeeze(narrow(input, 3, blank, blank + 1), {3});
    const Variable next = concat({paddedLabels(label, label_lengths, blank),
                                  full({sizes[0], 1}, static_cast<double>(blank), DType::Int64)},
                                 1);
    const Variable emits = squeeze(
        gather_along(input, reshape_to(next, {sizes[0], 1, sizes[2], 1}), 3, Bounds::Check), {3});
    // Within a frame, a path emits any run of the labels, and then leaves by a blank.
    const Variable runs = cumsum(withValue(emits * (1 + fast_emit), emits), 2, {.exclusive = true});
    const Variable start = layers::where(equal(iota({sizes[0], sizes[2]}, 1), 0), 0, kNever);
    const ScanResult paths = scan({runs, blanks}, {start},
                                  [](const Variables &now, const Variables &before) {
                                    const Variable sums =
                                        cumulate(before[0] - now[0], 1, Cumulation::LogSumExp);
                                    return ScanResult{{}, {sums + now[0] + now[1]}};
                                  },
                                  {.mask = length_mask(lengthsOf(frames), sizes[1])});
    const Variable ends = unsqueeze(lengthsOf(label_lengths), 1);
    return -squeeze(gather_along(paths.states[0], ends, 1, Bounds::Check), {1});
  });
}

}  // namespace fleet::layers
