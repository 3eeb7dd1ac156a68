#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <array>
#include <deque>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/distributed/connections/stream.h"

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
class GrpcStream final : public Connection {
 public:
  /// The tag of an operation in the completion queue.
  struct Operation {
    GrpcStream *stream;
  };

  explicit GrpcStream(std::unique_ptr<Call> call) : call_(std::move(call)) {}

  /// The stream holds back its frames until this operation, the opening of the call, completes.
  [[nodiscard]] Operation *opening() { return &write_; }

  void setHandler(Handler handler) { handler_ = std::move(handler); }

  void write(std::string head, Slice body) override {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    queued_ += head.size() + body.bytes.size() + kOverhead;
    queue_.emplace_back(std::move(head), std::move(body));
    if (!writing_) writeNext();
  }

  [[nodiscard]] std::size_t queued() override {
    const std::scoped_lock lock(mutex_);
    return queued_;
  }

  void close() override {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(closed_, true)) return;
    queue_.clear();
    queued_ = 0;
    call_->cancel();
  }

  /// Handles a completed operation, calling the handler if `notify` is set. Returns whether the
  /// operation was the stream's last.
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
    auto &[head, body] = queue_.front();
    queued_ -= head.size() + body.bytes.size() + kOverhead;
    std::array<grpc::Slice, 2> slices = {grpc::Slice(head)};
    if (!body.bytes.empty()) {
      // gRPC only reads the bytes, and shares their ownership until it has sent them.
      slices[1] = grpc::Slice(
          const_cast<char *>(body.bytes.data()), body.bytes.size(),
          [](void *owner) { delete static_cast<SharedBytes *>(owner); },
          new SharedBytes(std::move(body.owner)));
    }
    call_->write(grpc::ByteBuffer(slices.data(), body.bytes.empty() ? 1 : 2), &write_);
    queue_.pop_front();
  }

  void deliver() {
    try {
      if (!received_.Dump(&slices_).ok()) throw std::runtime_error("unreadable frame");
      pieces_.clear();
      for (const grpc::Slice &slice : slices_) {
        pieces_.emplace_back(reinterpret_cast<const char *>(slice.begin()), slice.size());
      }
      Frame frame(pieces_);
      handler_.onFrame(frame);
    } catch (const std::exception &) {
      close();
    }
    slices_.clear();
    received_.Clear();
  }

  Operation read_{this};
  Operation write_{this};

  // The next fields are used by the network's thread alone.
  Handler handler_;
  grpc::ByteBuffer received_;
  std::vector<grpc::Slice> slices_;
  std::vector<std::string_view> pieces_;
  bool opened_ = false;

  std::mutex mutex_;
  std::unique_ptr<Call> call_;
  std::deque<std::pair<std::string, Slice>> queue_;
  std::size_t queued_ = 0;
  bool reading_ = false;
  bool writing_ = true;
  bool closed_ = false;
};

}  // namespace fleet::runtime
