#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <deque>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/distributed/network.h"

namespace fleet::runtime {

/// What the client's and the server's end of an asynchronous gRPC call have in common.
class Call {
 public:
  virtual ~Call() = default;
  virtual void read(grpc::ByteBuffer &buffer, void *tag) = 0;
  virtual void write(const grpc::ByteBuffer &buffer, void *tag) = 0;
  virtual void cancel() = 0;
};

/// Drives a call, which allows one read and one write at a time.
class GrpcStream final : public Stream {
 public:
  /// The tag of an operation in the completion queue.
  struct Operation {
    GrpcStream *stream;
  };

  explicit GrpcStream(std::unique_ptr<Call> call) : call_(std::move(call)) {}

  /// The stream holds back its frames until this operation, the opening of the call, completes.
  [[nodiscard]] Operation *opening() { return &write_; }

  void setHandler(StreamHandler handler) { handler_ = std::move(handler); }

  void write(std::string frame) override {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    queue_.push_back(std::move(frame));
    if (!writing_) writeNext();
  }

  void close() override {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(closed_, true)) return;
    queue_.clear();
    call_->cancel();
  }

  /// Handles a completed operation, calling the handler if `notify` is set. Returns whether that
  /// was the stream's last.
  [[nodiscard]] bool complete(const Operation *operation, bool ok, bool notify) {
    const bool isRead = operation == &read_;
    if (isRead && ok && notify) deliver();
    // After a failed write, frames that have already arrived are still worth reading.
    const bool startsRead = isRead || !std::exchange(opened_, true);
    if (startsRead && !ok) close();

    std::unique_lock lock(mutex_);
    if (startsRead) {
      reading_ = !closed_;
      if (reading_) call_->read(received_, &read_);
    }
    if (!isRead) writeNext();
    const bool over = !reading_ && !writing_;
    // A server cannot shut down while any of its calls exists.
    if (over) call_.reset();
    const bool readsEnded = startsRead && !reading_;
    lock.unlock();

    if (readsEnded && notify && handler_.onClose) handler_.onClose();
    return over;
  }

 private:
  void writeNext() {
    writing_ = !queue_.empty();
    if (!writing_) return;
    // The slice takes over the frame's memory.
    auto *frame = new std::string(std::move(queue_.front()));
    queue_.pop_front();
    const grpc::Slice slice(
        frame->data(), frame->size(), [](void *owner) { delete static_cast<std::string *>(owner); },
        frame);
    call_->write(grpc::ByteBuffer(&slice, 1), &write_);
  }

  void deliver() {
    try {
      if (!received_.Dump(&slices_).ok()) throw std::runtime_error("unreadable frame");
      pieces_.clear();
      for (const grpc::Slice &slice : slices_) {
        pieces_.emplace_back(reinterpret_cast<const char *>(slice.begin()), slice.size());
      }
      Frame frame(pieces_);
      handler_.onFrame(*this, frame);
    } catch (const std::exception &) {
      close();
    }
    slices_.clear();
    received_.Clear();
  }

  Operation read_{this};
  Operation write_{this};

  // Used by the network's thread alone.
  StreamHandler handler_;
  grpc::ByteBuffer received_;
  std::vector<grpc::Slice> slices_;
  std::vector<std::string_view> pieces_;
  bool opened_ = false;

  std::mutex mutex_;
  std::unique_ptr<Call> call_;
  std::deque<std::string> queue_;
  bool reading_ = false;
  bool writing_ = true;
  bool closed_ = false;
};

}  // namespace fleet::runtime
