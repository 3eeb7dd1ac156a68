#include "runtime/data/text/sequences.h"

#include <algorithm>
#include <cstdio>

#include "runtime/base/fail.h"
#include "runtime/base/memory.h"

namespace fleet::runtime {

void Sequences::append(std::span<const std::int64_t> ids) {
  reserveMore("the array of tokens", ids_, ids.size());
  ids_.insert(ids_.end(), ids.begin(), ids.end());
}

void writeRow(const Tensor &tensor, std::size_t row, std::span<const std::int64_t> ids) {
  const std::int64_t room = tensor.shape()[1];
  if (std::ssize(ids) > room) {
    fail("cannot read a sequence of {} tokens into a batch of shape {}", ids.size(),
         to_string(tensor.shape()));
  }
  std::ranges::copy(ids, tensor.values<std::int64_t>().begin() + row * room);
}

void checkSettings(const Tokens &tokens, std::int64_t maxLength, std::int64_t least) {
  if (!tokens) fail("the data set needs a tokenizer");
  if (maxLength < least)
    fail("the longest sequence (max_length, or --seq_len) must be at least {}, not {}", least,
         maxLength);
}

void warnOfCuts(const std::string &name, std::int64_t cut, std::int64_t samples,
                std::int64_t maxLength) {
  if (cut == 0) return;
  fmt::print(stderr, "warning: {}: cut {} of {} samples to the limit of {} tokens\n", name, cut,
             samples, maxLength);
}

}  // namespace fleet::runtime
