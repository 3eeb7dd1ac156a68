#include "runtime/core/device_group.h"

#include <numeric>

#include "runtime/base/fail.h"
#include "runtime/distributed/cluster/blocks.h"

namespace fleet::runtime {
namespace {

using Brought = std::span<const std::span<std::byte>>;

void copyFirstToRest(Brought all) {
  for (const std::span<std::byte> other : all.subspan(1)) std::ranges::copy(all[0], other.begin());
}

}  // namespace

DeviceThreads::DeviceThreads(int count) {
  if (count < 1 || count > kMostDevices) {
    fail("a process has from 1 to {} devices, not {}", kMostDevices, count);
  }
  brought_.resize(count);
  for (int device = 1; device < count; ++device)
    threads_.emplace_back([this, device] { serve(device); });
}

DeviceThreads::~DeviceThreads() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  for (std::thread &thread : threads_) thread.join();
}

void DeviceThreads::serve(int device) {
  for (std::int64_t done = 0;; ++done) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return closing_ || rounds_ > done; });
      if (closing_) return;
    }
    attempt(device);
  }
}

void DeviceThreads::attempt(int device) {
  std::exception_ptr error;
  try {
    (*work_)(device);
  } catch (...) {
    error = std::current_exception();
  }
  const std::scoped_lock lock(mutex_);
  if (!error_) error_ = error;
  firstHasLeft_ = firstHasLeft_ || device == 0;
  --running_;
  changed_.notify_all();
}

void DeviceThreads::forEach(const std::function<void(int)> &work) {
  std::unique_lock lock(mutex_);
  work_ = &work;
  running_ = count();
  arrived_ = 0;
  firstHasLeft_ = false;
  ++rounds_;
  lock.unlock();
  changed_.notify_all();
  attempt(0);
  lock.lock();
  changed_.wait(lock, [&] { return running_ == 0; });
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void DeviceThreads::meet(int device, std::span<std::byte> bytes,
                         const std::function<void(Brought)> &alone) {
  std::unique_lock lock(mutex_);
  brought_[device] = bytes;
  ++arrived_;
  changed_.notify_all();
  if (device != 0) {
    // The first device may be using these bytes until it ends the meeting or leaves.
    const std::int64_t meeting = meetings_;
    changed_.wait(lock, [&] { return meetings_ > meeting || firstHasLeft_; });
    if (meetings_ == meeting) fail("the first device did not come to a collective");
    return;
  }
  changed_.wait(lock, [&] { return arrived_ == count() || running_ < count(); });
  if (arrived_ < count()) fail("a device did not come to a collective");
  lock.unlock();
  alone(brought_);
  lock.lock();
  arrived_ = 0;
  ++meetings_;
  changed_.notify_all();
}

int DeviceGroup::rank() const { return (outer_ ? outer_->rank() : 0) * threads_.count() + device_; }

int DeviceGroup::size() const { return (outer_ ? outer_->size() : 1) * threads_.count(); }

Transport DeviceGroup::transport() const { return outer_ ? outer_->transport() : Transport::None; }

std::int64_t DeviceGroup::bytesSent() const { return outer_ ? outer_->bytesSent() : 0; }

void DeviceGroup::allReduce(std::span<float> values, Reduction reduction) {
  threads_.meet(device_, std::as_writable_bytes(values), [&](Brought all) {
    fold(
        threads_.count(), [&](int device) -> const std::byte * { return all[device].data(); },
        reduction, values);
    if (outer_) outer_->allReduce(values, reduction);
    copyFirstToRest(all);
  });
}

void DeviceGroup::broadcast(std::span<std::byte> bytes) {
  threads_.meet(device_, bytes, [&](Brought all) {
    if (outer_) outer_->broadcast(bytes);
    copyFirstToRest(all);
  });
}

void DeviceGroup::allGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                            std::span<std::byte> all) {
  const auto bytesOf = [&](int begin, int end) {
    return std::reduce(sizes.begin() + begin, sizes.begin() + end);
  };
  std::ranges::copy(mine, all.data() + bytesOf(0, rank()));
  threads_.meet(device_, all, [&](Brought results) {
    const int count = threads_.count();
    for (int device = 1; device < count; ++device) {
      const std::size_t offset = bytesOf(0, rank() + device);
      std::ranges::copy(results[device].subspan(offset, sizes[rank() + device]),
                        all.data() + offset);
    }
    if (outer_) {
      std::vector<std::size_t> processes(outer_->size());
      for (int each = 0; each < outer_->size(); ++each)
        processes[each] = bytesOf(each * count, (each + 1) * count);
      outer_->allGather(all.subspan(bytesOf(0, rank()), processes[outer_->rank()]), processes, all);
    }
    copyFirstToRest(results);
  });
}

}  // namespace fleet::runtime
