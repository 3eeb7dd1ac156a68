#include "tools/fleetrun/tee.h"

#include <fcntl.h>

#include <array>
#include <chrono>
#include <thread>

#include "runtime/base/fail.h"

namespace fleet::launch {

Tee::Tee(int log, int stream) : log_(log), stream_(stream) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: {}", lastError());
  output_ = Descriptor(ends[0]);
  input_ = Descriptor(ends[1]);
}

void Tee::start() {
  input_ = Descriptor(-1);
  std::packaged_task<void()> copy([pipe = std::move(output_), log = log_, stream = stream_] {
    std::array<char, std::size_t{64} << 10> buffer{};
    while (true) {
      const ssize_t count = read(pipe.get(), buffer.data(), buffer.size());
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return;
      const std::string_view bytes(buffer.data(), count);
      writeAll(log, bytes);
      writeAll(stream, bytes);
    }
  });
  done_ = copy.get_future();
  std::thread(std::move(copy)).detach();
}

bool Tee::drained() const {
  return !done_.valid() || done_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace fleet::launch
