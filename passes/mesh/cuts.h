#pragma once

// What the passes of a mesh share: the parts of a value, and the ops that training needs.

#include "ir/mesh.h"
#include "passes/analysis/gradients.h"

namespace fleet::passes {

/// The mesh of a program that has one. Otherwise reports what `pass` needs.
FailureOr<Mesh> meshOf(ModuleOp module, StringRef pass);

/// The mesh and the @main of a program at that stage. Otherwise reports what `pass` needs.
FailureOr<std::pair<Mesh, FuncOp>> meshAndMainAt(ModuleOp module, Stage stage, StringRef pass);

/// The size of an axis, which is 1 if it is not declared.
int64_t sizeOfAxis(Operation *user, StringRef axis);
/// This trainer's number along an axis, as an i64 scalar.
Expr coordinateOn(Builder &b, StringRef axis);

/// Makes the users of `value` take its total over an axis.
void completeOver(StringRef axis, Reduction kind, Value value, const llvm::Twine &name);

/// `whole` with its padding, as [outer, the ranks of the axis, the elements of a chunk].
Expr padForCut(Builder &b, Value whole, CutAttr cut);
/// This trainer's part of `whole`, in that shape.
Expr partOf(Builder &b, Value whole, CutAttr cut, ArrayRef<Extent> shape);

/// Gives a variable that shape, and has @startup write this trainer's part. The caller changes the
/// accesses in @main.
void cutVariable(VarOp var, CutAttr cut, ArrayRef<Extent> shape);

/// The ops of `main` that have an effect or name a scalar, and the ops on which they depend.
DenseSet<Operation *> findNeeded(Block &main);

/// Whether an op takes or gives a value with a part for each sample.
bool touchesSamples(Operation *op);

}  // namespace fleet::passes
