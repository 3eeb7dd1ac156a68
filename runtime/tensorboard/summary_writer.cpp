#include "fleet/summary_writer.h"

#include <unistd.h>

#include <bit>
#include <chrono>
#include <cstring>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/base/host_name.h"
#include "runtime/tensorboard/event.pb.h"
#include "runtime/x86/instructions.h"

namespace fleet {
namespace {

constexpr int kSessionStarts = 1;

tensorboard::Event eventAt(std::int64_t step) {
  tensorboard::Event event;
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  event.set_wall_time(now.count());
  event.set_step(step);
  return event;
}

template <typename Number>
std::string bytesOf(Number number) {
  return {reinterpret_cast<const char *>(&number), sizeof(number)};
}

/// The bytes, and then their CRC-32C as TFRecord masks it.
std::string checked(const std::string &bytes) {
  return bytes + bytesOf(std::rotr(runtime::x86::crc32c(bytes), 15) + 0xa282ead8U);
}

}  // namespace

SummaryWriter::SummaryWriter(const std::filesystem::path &folder,
                             std::optional<std::int64_t> first_step) {
  requireWritableDirectory(folder);
  tensorboard::Event version = eventAt(0);
  // TensorBoard reads a folder's files in the order of their names.
  path_ = folder / fmt::format("events.out.tfevents.{:.6f}.{}.{}", version.wall_time(),
                               runtime::hostName(), getpid());
  file_.open(path_, std::ios::binary);
  version.set_file_version("brain.Event:2");
  append(version.SerializeAsString());
  if (!first_step) return;
  tensorboard::Event start = eventAt(*first_step);
  start.mutable_session_log()->set_status(kSessionStarts);
  append(start.SerializeAsString());
}

void SummaryWriter::add_scalar(const std::string &tag, double value, std::int64_t step) {
  tensorboard::Event event = eventAt(step);
  tensorboard::Event::Summary::Value &scalar = *event.mutable_summary()->add_value();
  scalar.set_tag(tag);
  scalar.set_simple_value(static_cast<float>(value));
  append(event.SerializeAsString());
}

void SummaryWriter::append(const std::string &event) {
  if (!(file_ << checked(bytesOf<std::uint64_t>(event.size())) << checked(event) << std::flush))
    fail("cannot write {}: {}", path_.string(), std::strerror(errno));
}

}  // namespace fleet
