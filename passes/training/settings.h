#pragma once

#include "ir/optimizers/number_range.h"
#include "llvm/ADT/StringSet.h"
#include "passes/passes.h"

namespace fleet::passes {

/// Reads one dictionary of `fleet.minimize`'s settings. The first mistake is reported at `loc` and
/// sets `status`; reading goes on with harmless values, so callers check once, at the end.
/// A key that has not been read when the reader is destroyed is a mistake too.
class Settings {
 public:
  Settings(mlir::DictionaryAttr entries, StringRef what, Location loc, LogicalResult &status)
      : entries_(entries), what_(what), loc_(loc), status_(status) {}
  Settings(const Settings &) = delete;
  Settings &operator=(const Settings &) = delete;
  ~Settings();

  bool has(StringRef key) const { return entries_ && entries_.contains(key); }
  /// The value of the key `kind`, which must be one of `known`.
  StringRef kind(ArrayRef<StringRef> known);
  double number(StringRef key, NumberRange range, std::optional<double> fallback = std::nullopt);
  SmallVector<double> numbers(StringRef key, NumberRange range);
  SmallVector<StringRef> texts(StringRef key);
  bool flag(StringRef key);
  /// The float that has the name which is the value of `key`, as a value of the update.
  Expr scalar(Builder &b, StringRef key);
  mlir::DictionaryAttr dictionary(StringRef key);
  SmallVector<mlir::DictionaryAttr> dictionaries(StringRef key);
  Settings child(StringRef key) { return other(dictionary(key), key, loc_); }
  /// Accepts `key` without reading it.
  void ignore(StringRef key) { taken_.insert(key); }
  /// Reads another dictionary with the same `status`.
  Settings other(mlir::DictionaryAttr entries, StringRef what, Location loc) const {
    return {entries, what, loc, status_};
  }

  void reject(const llvm::Twine &why);

 private:
  Attribute take(StringRef key);
  double check(StringRef key, Attribute value, NumberRange range);

  mlir::DictionaryAttr entries_;
  StringRef what_;
  Location loc_;
  LogicalResult &status_;
  llvm::StringSet<> taken_;
};

}  // namespace fleet::passes
