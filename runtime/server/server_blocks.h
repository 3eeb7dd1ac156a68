#pragma once

#include <map>

#include "fleet/scope.h"
#include "runtime/distributed/cluster/message.h"
#include "runtime/plan/plan.pb.h"
#include "runtime/tables/row_store.h"

namespace fleet::runtime {

/// The blocks of parameters that one server holds. This class has all that an asynchronous server
/// computes outside its plan: geo's sums, DC-ASGD's backups and the values of its answers.
class ServerBlocks {
 public:
  ServerBlocks(const plan::Job &job, int server, Scope scope)
      : job_(job), server_(server), scope_(std::move(scope)) {}

  /// This server's rows of a table. Throws if it has none.
  [[nodiscard]] RowStore &rowsOf(std::string_view table);

  /// Adds the protocol::Deltas of `message` to the blocks.
  void addDeltas(const Message &message);
  /// Under DC-ASGD, records that `trainer` has the present values of the dense blocks.
  void backUp(int trainer);
  /// Gives a protocol::Applied the dense blocks, without a copy.
  void attachDense(MessageView &applied);

 private:
  [[nodiscard]] RowStore &rowsOf(const plan::Block &block);
  [[nodiscard]] bool isOwnDense(const plan::Block &block) const {
    return block.server() == server_ && block.kind() == plan::Block::DENSE;
  }

  const plan::Job &job_;
  int server_;
  Scope scope_;
  std::map<std::string, std::unique_ptr<RowStore>> ranges_;
  std::vector<float> rows_;
};

}  // namespace fleet::runtime
