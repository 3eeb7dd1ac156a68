#include "runtime/job/collect.h"

#include <limits>
#include <numeric>

namespace fleet::profile {
namespace {

constexpr int kClockRounds = 8;

/// What can be added to another clock to get ours. Each message narrows the offset down, as none
/// arrives before it is sent.
class ClockOffset {
 public:
  void theirsCameFirst(std::int64_t theirs, std::int64_t ours) {
    most_ = std::min(most_, ours - theirs);
  }
  void oursCameFirst(std::int64_t ours, std::int64_t theirs) {
    least_ = std::max(least_, ours - theirs);
  }

  /// Processes on one host have the same clock.
  [[nodiscard]] std::int64_t best() const {
    return least_ <= 0 && most_ >= 0 ? 0 : std::midpoint(least_, most_);
  }

 private:
  std::int64_t least_ = std::numeric_limits<std::int64_t>::min();
  std::int64_t most_ = std::numeric_limits<std::int64_t>::max();
};

Recording parseRecording(std::string_view bytes, runtime::ProcessId from) {
  Recording recording;
  const auto isWhole = [](const Timeline &device) {
    const auto isRow = [&](std::uint32_t row) { return std::cmp_less(row, device.rows_size()); };
    const auto hasKind = [](const Row &row) { return Kind_IsValid(row.kind()); };
    return device.call_begins_size() == device.call_rows_size() &&
           device.call_nanos_size() == device.call_rows_size() &&
           std::ranges::all_of(device.call_rows(), isRow) &&
           std::ranges::all_of(device.rows(), hasKind);
  };
  if (!recording.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      !std::ranges::all_of(recording.devices(), isWhole))
    fail("{} has sent a damaged profile", from.str());
  recording.set_server(from.server);
  recording.set_index(from.index);
  return recording;
}

std::vector<Recording> shareWithTrainers(runtime::Cluster &cluster, Recording own) {
  own.set_now(now());
  std::vector<Recording> all;
  for (const auto &[from, value] :
       cluster.share("profile", runtime::Audience::Trainers, own.SerializeAsString()))
    all.push_back(parseRecording(value, from));
  return all;
}

std::vector<Recording> fromTrainers(runtime::Cluster &cluster, const Recording &own) {
  // All stamps of one round are older than those of the next.
  std::map<int, ClockOffset> offsets;
  std::map<int, std::int64_t> before;
  for (int round = 0; round < kClockRounds; ++round) {
    std::map<int, std::int64_t> stamps;
    for (const Recording &each : shareWithTrainers(cluster, {})) stamps[each.index()] = each.now();
    for (const auto &[trainer, stamp] : stamps) {
      if (round == 0) break;
      offsets[trainer].theirsCameFirst(before[trainer], stamps[own.index()]);
      offsets[trainer].oursCameFirst(before[own.index()], stamp);
    }
    before = stamps;
  }
  std::vector<Recording> all = shareWithTrainers(cluster, own);
  for (Recording &each : all) each.set_offset(offsets[each.index()].best());
  return all;
}

Recording fromServer(runtime::ServerClient &client, int server, std::int64_t mostCalls) {
  const auto ask = [&](std::optional<std::int64_t> calls) {
    runtime::MessageView request;
    protocol::ProfileRequest &fields = *request.header.mutable_request()->mutable_profile();
    if (calls) fields.set_most_calls(*calls);
    const runtime::Message reply = client.call(server, request);
    const std::span bytes =
        runtime::arrayOf<char>(reply, reply.header.reply().recording_part(), "recording");
    return parseRecording({bytes.data(), bytes.size()}, {.server = true, .index = server});
  };
  ClockOffset offset;
  for (int round = 0; round < kClockRounds; ++round) {
    const std::int64_t sent = now();
    const std::int64_t theirs = ask(std::nullopt).now();
    offset.oursCameFirst(sent, theirs);
    offset.theirsCameFirst(theirs, now());
  }
  Recording recording = ask(mostCalls);
  recording.set_offset(offset.best());
  return recording;
}

}  // namespace

std::vector<Recording> collect(const Profiler &profiler, const plan::Job &job,
                               runtime::Cluster &cluster, runtime::ServerClient *client) {
  const std::int64_t mostCalls =
      kTracedCalls / (job.trainers() * profiler.devices() + job.servers());
  const Recording own = profiler.record(mostCalls);
  std::vector<Recording> all = fromTrainers(cluster, own);
  if (all.front().index() != own.index()) return {};
  for (int server = 0; server < job.servers(); ++server)
    all.push_back(fromServer(*client, server, mostCalls));
  return all;
}

}  // namespace fleet::profile
