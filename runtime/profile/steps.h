#pragma once

// What a step of a plan is called, and how much it does.

#include "runtime/core/binding.h"

namespace fleet::profile {

/// Returns the step's name. A generated kernel has the names of its first ops, such as "add_relu".
[[nodiscard]] std::string nameOf(const plan::Step &step, const plan::Function &function);
/// The shape of the step's first result, such as "Bx10". A product adds the size that it sums over:
/// "Bx10 over 800".
[[nodiscard]] std::string shapeOf(const plan::Step &step);

/// The operations that the textbook's method needs, however many the step's algorithm leaves out.
[[nodiscard]] double flopsOf(const plan::Step &step, const runtime::Sizes &sizes);
/// The bytes that the step moves. Each operand counts once, and a table only as far as a kernel can
/// reach it.
[[nodiscard]] double bytesOf(const plan::Step &step, const runtime::Sizes &sizes);

}  // namespace fleet::profile
