#include "runtime/executor/replicas.h"

#include <numeric>

#include "runtime/base/storage.h"

namespace fleet::runtime {

Replicas::Replicas(const plan::Function &function, std::shared_ptr<Devices> devices, int threads)
    : devices_(std::move(devices)) {
  for (int device = 0; device < count(); ++device) {
    executables_.push_back(devices_->load(device, function, std::max(threads / count(), 1)));
  }
}

void Replicas::Twin::renew() const {
  if (isTerm) {
    *own = Tensor(original->dtype(), original->shape());
  } else {
    *own = isWritten ? original->clone() : *original;
  }
}

void Replicas::addTwins(Scope &scope) {
  const plan::Function &function = first().function();
  for (int buffer = 0; buffer < function.buffers_size(); ++buffer) {
    if (!function.buffers(buffer).has_variable()) continue;
    const plan::Variable &variable = function.buffers(buffer).variable();
    const Tensor *original = devices_->scope(0).find_var(variable.name());
    if (original == nullptr) continue;
    const bool isNew = scope.find_var(variable.name()) == nullptr;
    const Twin &twin = twins_.emplace_back(
        original, &scope.var(variable.name(), original->dtype(), original->shape()),
        variable.term(), writes(function.steps(), buffer));
    // Another function may have left the variable shared with the first device.
    if (isNew || Storage::of(*twin.own) == Storage::of(*original)) twin.renew();
  }
}

void Replicas::run(std::span<const Tensor *const> feeds, std::span<const std::int64_t> batches,
                   int process, const Peers &job, DeviceLinks &links) {
  links.resize(count());
  for (int device = 1; !hasRun_ && device < count(); ++device) addTwins(devices_->scope(device));
  hasRun_ = true;
  for (const Twin &twin : twins_) {
    if (Storage::of(*twin.original)->editTime() > Storage::of(*twin.own)->editTime()) twin.renew();
  }
  batches_.clear();
  for (const std::int64_t batch : batches) {
    for (int device = 0; device < count(); ++device) {
      batches_.push_back(batch / count() + (device < batch % count() ? 1 : 0));
    }
  }

  const auto work = [&](int device) {
    const auto own = batches_.begin() + process * count() + device;
    const Sizes sizes{.batch = *own,
                      .globalBatch = std::reduce(batches_.begin(), batches_.end()),
                      .batchOffset = std::reduce(batches_.begin(), own),
                      .rank = (job.group ? job.group->rank() : 0) * count() + device};
    Executable &executable = *executables_[device];
    executable.load(feeds, sizes, std::reduce(own - device, own));
    DeviceGroup everyone(devices_->threads(), device, job.group);
    DeviceGroup here(devices_->threads(), device, nullptr);
    executable.run({.cluster = job.cluster,
                    .group = count() > 1 ? &everyone : job.group,
                    .messenger = job.messenger,
                    .devices = count() > 1 ? &here : nullptr,
                    .batches = batches_,
                    .deviceBatches = std::span(batches_).subspan(process * count(), count()),
                    .link = &links[device]});
  };
  devices_->threads().forEach(std::cref(work));
}

std::int64_t Replicas::runAlone(std::span<const Tensor *const> feeds) {
  const std::int64_t batch = first().check(feeds);
  run(feeds, {&batch, 1}, 0, {}, devices_->links());
  return batch;
}

Tensor Replicas::fetch(int index) const {
  const plan::Operand &operand = first().function().fetches(index).operand();
  if (count() == 1 || !uses(operand, plan::BATCH)) return first().fetch(index);

  // Each device's part is a run of elements within each index of the dimensions before the batch.
  const auto isBatch = [](const plan::Extent &extent) { return uses(extent, plan::BATCH); };
  const auto dim = std::ranges::find_if(operand.shape(), isBatch) - operand.shape().begin();
  std::vector<Tensor> parts;
  parts.reserve(count());
  for (const auto &executable : executables_) parts.push_back(executable->fetch(index));
  Shape shape = parts.front().shape();
  for (const Tensor &part : std::span(parts).subspan(1)) shape[dim] += part.shape()[dim];
  const std::int64_t runs =
      std::reduce(shape.begin(), shape.begin() + dim, std::int64_t{1}, std::multiplies());
  Tensor joined(parts.front().dtype(), shape);
  std::byte *next = joined.bytes().data();
  for (std::int64_t run = 0; run < runs; ++run) {
    for (const Tensor &part : parts) {
      const std::size_t length = part.bytes().size() / runs;
      next = std::ranges::copy(part.bytes().subspan(run * length, length), next).out;
    }
  }
  return joined;
}

}  // namespace fleet::runtime
