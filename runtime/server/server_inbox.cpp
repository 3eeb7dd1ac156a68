#include "runtime/server/server_inbox.h"

namespace fleet::runtime {

void ServerInbox::send(int peer, std::string_view tag, std::span<const MessagePart> parts,
                       std::int64_t /*samples*/) {
  cluster_.send(peer, operandsMessage(tag, parts));
}

void ServerInbox::receive(const plan::Exchange &from,
                          const std::function<void(int, Message &)> &take) {
  if (delivered_) return take(delivered_->trainer, *delivered_->message);
  for (int trainer = from.begin(); trainer < from.end(); ++trainer) {
    awaitFrom(trainer);
    hold(trainer);
    take(trainer, message_);
  }
}

std::shared_ptr<RowStore> ServerInbox::openTable(const plan::MakeTable &spec) {
  fail("a server cannot use the remote table '{}'", spec.name());
}

const Message &ServerInbox::awaitFrom(int trainer) {
  const auto isWanted = [&](int peer, std::size_t position, const Message &message) {
    return position == 0 &&
           (peer == trainer || (RequestHandler::handles(message) && !isHeld_[peer]));
  };
  while (true) {
    const int peer = cluster_.await(std::cref(isWanted), trainer, message_).value_or(trainer);
    if (!RequestHandler::handles(message_)) return message_;
    requests_.handle(peer, message_);
  }
}

std::optional<int> ServerInbox::awaitAny(const IsDue &isDue, Message &message) {
  const auto isWanted = [&](int peer, std::size_t position, const Message &next) {
    return position == 0 && !isHeld_[peer] && (RequestHandler::handles(next) || isDue(next));
  };
  while (true) {
    const std::optional<int> peer = cluster_.await(std::cref(isWanted), std::nullopt, message);
    if (!peer || !RequestHandler::handles(message)) return peer;
    requests_.handle(*peer, message);
  }
}

}  // namespace fleet::runtime
