#pragma once

// What a step of a plan is called, and how much it does.

#include "runtime/core/binding.h"

namespace fleet::profile {

/// A generated kernel has the names of its first ops, such as "add_relu".
[[nodiscard]] std::string nameOf(const plan::Step &step, const plan::Function &function);
/// That of its first result, such as "Bx10". A product's has the summed size too: "Bx10 over 800".
[[nodiscard]] std::string shapeOf(const plan::Step &step);

/// As the textbook's method needs them, however many the kernel leaves out.
[[nodiscard]] double flopsOf(const plan::Step &step, const runtime::Sizes &sizes);
/// Each operand counts once, and a table only as far as a kernel can reach it.
[[nodiscard]] double bytesOf(const plan::Step &step, const runtime::Sizes &sizes);

}  // namespace fleet::profile
