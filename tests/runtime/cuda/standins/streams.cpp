// Streams and events.

#include "tests/runtime/cuda/standins/streams.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <chrono>

#include "tests/runtime/cuda/standins/graph.h"
#include "tests/runtime/cuda/standins/memory.h"

struct CUevent_st : fleet::standin::Handle {
  bool timed = false;
  std::optional<fleet::standin::Position> position;
  std::chrono::steady_clock::time_point time;
};

namespace fleet::standin {
namespace {

std::vector<Interval> checkRanges(const std::vector<Range> &ranges, int device,
                                  std::string_view who) {
  std::vector<Interval> intervals;
  for (auto [begin, bytes] : ranges) {
    if (bytes == 0) continue;
    checkAccess(addressOf(begin), bytes, device, who);
    intervals.push_back({addressOf(begin), addressOf(begin) + bytes});
  }
  return intervals;
}

/// Waits for work that another thread is running in the stream, then locks the driver.
struct StreamLock {
  StreamLock(CUstream stream, std::string_view call) : running(use(stream, call).running) {}
  std::scoped_lock<std::mutex> running;
  std::unique_lock<std::recursive_mutex> driver = lockDriver();
};

}  // namespace

Footprints Operation::operator()() const {
  Footprints touched(1);
  touched[0].name = name;
  if (!isDryRun()) run(touched[0]);
  touched[0].normalize();
  return touched;
}

void Position::dependOn(const std::vector<CUgraphNode> &nodes) {
  for (CUgraphNode node : nodes) {
    if (std::ranges::count(frontier, node) == 0) frontier.push_back(node);
  }
}

void runInStream(CUstream stream, const std::function<Footprints()> &work) {
  const std::scoped_lock running(stream->running);
  checkInStream(stream->device, stream->number, stream->clock, work());
}

void submit(CUstream stream, Operation operation) {
  if (isCapturing(stream)) {
    capture(stream, std::move(operation));
  } else {
    record(operation.name);
    runInStream(stream, std::ref(operation));
  }
}

void enqueue(CUstream stream, std::string name, std::vector<Range> reads, std::vector<Range> writes,
             std::function<void()> work) {
  const int device = use(stream, name).device;
  checkRanges(reads, device, name);
  checkRanges(writes, device, name);
  auto run = [device, reads = std::move(reads), writes = std::move(writes),
              work = std::move(work)](Footprint &touched) {
    touched.reads = checkRanges(reads, device, touched.name);
    touched.writes = checkRanges(writes, device, touched.name);
    work();
  };
  submit(stream, {std::move(name), std::move(run)});
}

bool isCapturing(CUstream stream) {
  auto lock = lockDriver();
  return use(stream, "a call on a stream").capture != nullptr;
}

void invalidateCapture(CUstream stream) {
  auto lock = lockDriver();
  if (isCapturing(stream)) stream->capture->isInvalid = true;
}

int deviceOf(CUstream stream) { return use(stream, "a call on a stream").device; }

}  // namespace fleet::standin

using namespace fleet::standin;

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int /*priority*/) {
  static std::atomic<int> count;
  if (flags > CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  *stream = create<CUstream_st>(currentDevice(__func__));
  (*stream)->number = count++;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  const StreamLock lock(stream, __func__);
  require(!stream->capture, __func__, "the stream is capturing");
  stream->destroyed = true;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  const StreamLock lock(stream, __func__);
  require(!stream->capture, __func__, "the stream is capturing");
  record(__func__);
  retire(stream->clock);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  static long count = 0;
  const StreamLock lock(stream, __func__);
  require(flags == CU_EVENT_WAIT_DEFAULT, __func__, "external events are not emulated");
  const bool dropped = ++count == setting("FLEET_STANDIN_DROP_WAIT", 0);
  const auto &position = use(event, __func__).position;
  if (!position) return CUDA_SUCCESS;
  if (position->capture && !stream->capture) {
    auto &streams = position->capture->streams;
    require(!streams.empty(), __func__, "the event belongs to a capture that has ended");
    streams.push_back(stream);
    stream->capture = position->capture;
  }
  require(stream->capture == position->capture, __func__, "the event is from outside the capture");
  if (dropped) return CUDA_SUCCESS;
  if (stream->capture) {
    stream->dependOn(position->frontier);
  } else {
    advance(stream->clock, position->clock);
  }
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  *event = create<CUevent_st>(currentDevice(__func__));
  (*event)->timed = !(flags & CU_EVENT_DISABLE_TIMING);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  auto lock = lockDriver();
  use(event, __func__).destroyed = true;
  event->position.reset();
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const StreamLock lock(stream, __func__);
  require(use(event, __func__).device == stream->device, __func__,
          "the event and the stream belong to different contexts");
  event->position = static_cast<const Position &>(*stream);
  event->time = std::chrono::steady_clock::now();
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  auto lock = lockDriver();
  record(__func__);
  if (const auto &position = use(event, __func__).position) {
    require(!position->capture, __func__, "the event was recorded in a capture");
    retire(position->clock);
  }
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  auto lock = lockDriver();
  for (CUevent event : {start, end}) {
    require(use(event, __func__).timed && event->position && !event->position->capture, __func__,
            "an event has no time");
  }
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return CUDA_SUCCESS;
}
