#pragma once

#include <optional>
#include <span>

#include "fleet/data_loader.h"

namespace fleet::training {

/// A tensor for each of a function's feeds, in their order. An unused one may be null.
using Feeds = std::span<const Tensor *const>;

/// Where the training loop and the evaluator get this process's batches, one epoch at a time.
class Batches {
 public:
  virtual ~Batches() = default;

  /// The batches of an epoch, if that number is known and is the same on all trainers.
  [[nodiscard]] virtual std::optional<std::int64_t> perEpoch() const { return std::nullopt; }
  /// The samples or tokens that all trainers together read for a step. A position in an epoch holds
  /// only as long as this stays the same.
  [[nodiscard]] virtual std::int64_t globalSize() const = 0;
  /// Whether it is an error that no trainer has a batch in an epoch.
  [[nodiscard]] virtual bool mayBeEmpty() const { return false; }

  /// Goes to an epoch, counted from 0, and leaves out its first `skipped` batches.
  virtual void beginEpoch(std::int64_t epoch, std::int64_t skipped) = 0;
  /// The next batch, or nothing at the epoch's end. It lasts until `thread` asks again. Only the
  /// threads of Hogwild call this at once.
  [[nodiscard]] virtual std::optional<Feeds> next(int thread) = 0;
};

/// The batches of a DataLoader whose slots are the feeds.
class LoaderBatches final : public Batches {
 public:
  /// `isCommon` says that all trainers' loaders have as many batches as this one.
  LoaderBatches(DataLoader &loader, std::int64_t globalSize, bool isCommon = true)
      : loader_(loader), globalSize_(globalSize), isCommon_(isCommon) {}

  [[nodiscard]] std::optional<std::int64_t> perEpoch() const override {
    return isCommon_ ? std::optional(loader_.steps_per_pass()) : std::nullopt;
  }
  [[nodiscard]] std::int64_t globalSize() const override { return globalSize_; }

  void beginEpoch(std::int64_t epoch, std::int64_t skipped) override {
    next_ = epoch * loader_.steps_per_pass() + skipped;
    end_ = (epoch + 1) * loader_.steps_per_pass();
  }

  [[nodiscard]] std::optional<Feeds> next(int /*thread*/) override {
    if (next_ >= end_) return std::nullopt;
    feeds_.clear();
    for (const Tensor &tensor : loader_.batch(next_++)) feeds_.push_back(&tensor);
    return feeds_;
  }

 private:
  DataLoader &loader_;
  std::int64_t globalSize_;
  bool isCommon_;
  std::int64_t next_ = 0, end_ = 0;
  std::vector<const Tensor *> feeds_;
};

}  // namespace fleet::training
