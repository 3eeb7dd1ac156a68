#include "runtime/server/communicator.h"

#include "runtime/server/remote_table.h"

namespace fleet::runtime {

void Communicator::send(int peer, std::string_view tag, std::span<const MessagePart> parts,
                        std::int64_t /*samples*/) {
  cluster_.send(peer, operandsMessage(tag, parts));
}

void Communicator::receive(const plan::Exchange &from,
                           const std::function<void(int, Message &)> &take) {
  for (int server = from.begin(); server < from.end(); ++server) {
    const auto isOfPlan = [&](int peer, std::size_t /*position*/, const Message &message) {
      return peer == server && !message.header.has_reply() && !message.header.has_applied();
    };
    cluster_.await(std::cref(isOfPlan), server, message_);
    take(server, message_);
  }
}

std::shared_ptr<RowStore> Communicator::openTable(const plan::MakeTable &spec) {
  return std::make_shared<RemoteTable>(client_, job_, spec.name());
}

}  // namespace fleet::runtime
