#include "passes/training/settings.h"

#include <fmt/format.h>

#include "llvm/ADT/StringExtras.h"
#include "passes/analysis/optimizers.h"

namespace fleet::passes {

Settings::~Settings() {
  if (!entries_) return;
  for (const mlir::NamedAttribute entry : entries_) {
    const StringRef key = entry.getName().getValue();
    if (!taken_.contains(key)) reject("has no setting '" + key + "'");
  }
}

void Settings::reject(const llvm::Twine &why) {
  if (succeeded(status_)) status_ = mlir::emitError(loc_) << "the " << what_ << " " << why;
}

Attribute Settings::take(StringRef key) {
  taken_.insert(key);
  return entries_ ? entries_.get(key) : Attribute();
}

StringRef Settings::kind(ArrayRef<StringRef> known) {
  const auto kind = llvm::dyn_cast_if_present<mlir::StringAttr>(take("kind"));
  if (kind && llvm::is_contained(known, kind.getValue())) return kind.getValue();
  reject("needs one of these kinds: " + llvm::join(known, ", "));
  return known.front();
}

double Settings::check(StringRef key, Attribute value, NumberRange range) {
  std::optional<double> number;
  if (const auto real = llvm::dyn_cast_if_present<mlir::FloatAttr>(value)) {
    number = real.getValueAsDouble();
  } else if (const auto integer = llvm::dyn_cast_if_present<mlir::IntegerAttr>(value);
             integer && !isa<mlir::BoolAttr>(value)) {
    number = integer.getValue().signedRoundToDouble();
  }
  if (number && *number >= range.least && *number <= range.most) return *number;
  reject("needs '" + key + "' to be " + range.text +
         (number ? fmt::format(", not {}", *number) : ""));
  return range.most;
}

double Settings::number(StringRef key, NumberRange range, std::optional<double> fallback) {
  const Attribute value = take(key);
  return !value && fallback ? *fallback : check(key, value, range);
}

SmallVector<double> Settings::numbers(StringRef key, NumberRange range) {
  const auto list = llvm::dyn_cast_if_present<mlir::ArrayAttr>(take(key));
  if (!list) {
    reject("needs '" + key + "' to be a list of numbers");
    return {};
  }
  return llvm::map_to_vector(list, [&](Attribute value) { return check(key, value, range); });
}

SmallVector<StringRef> Settings::texts(StringRef key) {
  const auto list = llvm::dyn_cast_if_present<mlir::ArrayAttr>(take(key));
  if (list && llvm::all_of(list, llvm::IsaPred<mlir::StringAttr>)) {
    return SmallVector<StringRef>(list.getAsValueRange<mlir::StringAttr>());
  }
  reject("needs '" + key + "' to be a list of strings");
  return {};
}

bool Settings::flag(StringRef key) {
  const Attribute value = take(key);
  const auto flag = llvm::dyn_cast_if_present<mlir::BoolAttr>(value);
  if (value && !flag) reject("needs '" + key + "' to be true or false");
  return flag && flag.getValue();
}

Expr Settings::scalar(Builder &b, StringRef key) {
  const auto name = llvm::dyn_cast_if_present<mlir::StringAttr>(take(key));
  if (!name) reject("needs '" + key + "' to be the name of a value");
  if (failed(status_)) return b.scalar(0);
  // The servers take only scalars that serve no parameter from the trainers.
  Builder forward(b.getBlock(), b.loc);
  const FailureOr<Value> value = scalarNamed(forward, name.getValue());
  status_ = value;
  return succeeded(value) ? b(*value) * 1.0 : b.scalar(0);
}

SmallVector<mlir::DictionaryAttr> Settings::dictionaries(StringRef key) {
  const auto list = llvm::dyn_cast_if_present<mlir::ArrayAttr>(take(key));
  if (list && llvm::all_of(list, llvm::IsaPred<mlir::DictionaryAttr>))
    return SmallVector<mlir::DictionaryAttr>(list.getAsRange<mlir::DictionaryAttr>());
  reject("needs '" + key + "' to be a list of dictionaries");
  return {};
}

mlir::DictionaryAttr Settings::dictionary(StringRef key) {
  const auto entries = llvm::dyn_cast_if_present<mlir::DictionaryAttr>(take(key));
  if (!entries) reject("needs '" + key + "' to be a dictionary");
  return entries;
}

}  // namespace fleet::passes
