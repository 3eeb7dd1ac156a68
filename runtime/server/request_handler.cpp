#include "runtime/server/request_handler.h"

#include "runtime/tables/range.h"
#include "runtime/tables/steps.h"

namespace fleet::runtime {
namespace {

RowStore::Use rowUseOf(const protocol::TableRequest::Lookup &lookup) {
  switch (lookup.use()) {
    case protocol::TableRequest::Lookup::PREDICTION:
      return RowStore::Use::Prediction;
    case protocol::TableRequest::Lookup::GRADIENT:
      return RowStore::Use::Gradient;
    case protocol::TableRequest::Lookup::UPDATE:
      return RowStore::Use::Update;
    default:
      fail("a lookup has the unknown use {}", static_cast<int>(lookup.use()));
  }
}

}  // namespace

void RequestHandler::handle(int trainer, const Message &message) {
  profile::Track *track = profile::Profiler::trackOf(profiler_);
  if (message.header.has_checkpoint()) {
    const protocol::CheckpointOrder &order = message.header.checkpoint();
    if (!protocol::CheckpointOrder::Kind_IsValid(order.kind()))
      fail("{} is of no known kind", describe(message.header));
    const profile::Track::Span span(track, "checkpoint", profile::ASIDE);
    return options_.onCheckpointOrder(order);
  }
  const protocol::Request &request = message.header.request();
  if (request.has_profile()) return answerForProfile(trainer, message);
  const profile::Track::Span span(track, "answer", profile::COMPUTE);
  if (request.has_table()) return answerForTable(trainer, message);
  if (!request.has_variable()) fail("{} is of no known kind", describe(message.header));
  const Message answer = variables_.serve(scope_, viewOf(message), options_.mostBytes);
  MessageView reply = viewOf(answer);
  sendReply(trainer, message, reply);
}

RowStore &RequestHandler::rowsOf(std::string_view table) {
  for (const plan::Block &block : job_.blocks()) {
    if (block.server() != rank_ || block.variable() != table) continue;
    if (block.kind() == plan::Block::HASHED) return tableIn(scope_, block.variable());
    std::unique_ptr<RowStore> &range = ranges_[block.name()];
    if (!range) range = std::make_unique<Range>(scope_, block);
    return *range;
  }
  fail("this server has no part of '{}'", table);
}

void RequestHandler::answerForTable(int trainer, const Message &message) {
  const protocol::TableRequest &request = message.header.request().table();
  RowStore &table = rowsOf(request.table());
  MessageView reply;
  protocol::Reply &fields = *reply.header.mutable_reply();
  std::vector<std::int64_t> allIds;
  switch (request.kind_case()) {
    case protocol::TableRequest::kLookup: {
      const Ids ids = arrayOf<std::int64_t>(message, request.lookup().ids_part(), "ids");
      requireRoom(ids.size() * table.width() * sizeof(float), options_.mostBytes);
      rows_.resize(ids.size() * table.width());
      table.read(std::array{RowStore::Read{{}, ids, rows_}}, rowUseOf(request.lookup()));
      fields.set_values_part(reply.attach(rows_));
      break;
    }
    case protocol::TableRequest::kListIds:
      allIds = table.ids();
      fields.set_ids_part(reply.attach(allIds));
      break;
    case protocol::TableRequest::kCountRows:
      fields.set_row_count(table.size());
      break;
    case protocol::TableRequest::KIND_NOT_SET:
      fail("{} is of no known kind", describe(message.header));
  }
  sendReply(trainer, message, reply);
}

void RequestHandler::answerForProfile(int trainer, const Message &message) {
  const protocol::ProfileRequest &request = message.header.request().profile();
  profile::Recording recording;
  if (profiler_ != nullptr && request.has_most_calls())
    recording = profiler_->record(request.most_calls());
  recording.set_now(profile::now());
  const std::string bytes = recording.SerializeAsString();
  MessageView reply;
  reply.header.mutable_reply()->set_recording_part(reply.attach(bytes));
  sendReply(trainer, message, reply);
}

void RequestHandler::sendReply(int trainer, const Message &request, MessageView &reply) {
  reply.header.mutable_reply()->set_ticket(request.header.request().ticket());
  cluster_.send(trainer, reply);
}

}  // namespace fleet::runtime
