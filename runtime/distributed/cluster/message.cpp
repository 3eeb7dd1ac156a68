#include "runtime/distributed/cluster/message.h"

namespace fleet::runtime {
namespace {

std::string describeRequest(const protocol::Request &request) {
  if (request.has_table()) return fmt::format("a request for '{:.64}'", request.table().table());
  if (request.has_variable())
    return fmt::format("a request for '{:.64}'", request.variable().name());
  return request.has_profile() ? "a request for the profile" : "a request";
}

}  // namespace

MessageView viewOf(const Message &message) {
  MessageView view{.header = message.header};
  for (const std::string &part : message.parts) view.attach(part);
  return view;
}

MessageView operandsMessage(std::string_view tag) {
  MessageView message;
  message.header.mutable_operands()->set_tag(std::string(tag));
  return message;
}

std::string describe(const protocol::Header &header) {
  switch (header.kind_case()) {
    case protocol::Header::kOperands:
      return fmt::format("'{:.64}'", header.operands().tag());
    case protocol::Header::kStep:
      return "the start of a step";
    case protocol::Header::kEndOfSteps:
      return "the end of the steps";
    case protocol::Header::kClock:
      return "a clock";
    case protocol::Header::kRequest:
      return describeRequest(header.request());
    case protocol::Header::kReply:
      return "a reply";
    case protocol::Header::kCheckpoint:
      return "an order for checkpoints";
    case protocol::Header::kLost:
      return "the notice of a lost trainer";
    case protocol::Header::KIND_NOT_SET:
      break;
  }
  return "a message of no known kind";
}

void requireRoom(std::size_t bytes, std::size_t mostBytes) {
  if (bytes > mostBytes)
    fail("a request needs {} MiB, but FLEET_MAX_MESSAGE_MB is {}", bytes >> 20, mostBytes >> 20);
}

}  // namespace fleet::runtime
