#pragma once

#include "runtime/distributed/roles/process_id.h"
#include "runtime/plan/holding.h"
#include "runtime/server/client.h"
#include "runtime/server/shelf.h"

namespace fleet::runtime {

/// A job's variables by their whole names, wherever their parts are. The values of other processes
/// travel, so no server ever opens a path that a peer has named.
class WholeState {
 public:
  /// `scope` and `shelf` are those of `self`. Without a `client`, only its own parts count.
  WholeState(const plan::Holdings &holdings, ProcessId self, Scope scope, Shelf &shelf,
             Client *client);

  /// One holding of each variable, in the program's order.
  [[nodiscard]] const plan::Holdings &variables() const { return variables_; }

  /// Whether a part that counts has some of these elements of a variable.
  [[nodiscard]] bool hasAnyOf(const std::string &name, std::int64_t first,
                              std::int64_t count) const;

  void read(const std::string &name, std::int64_t first, const Tensor &part);
  void write(const std::string &name, std::int64_t first, const Tensor &part);
  /// Writes all of a variable that servers hold, as Shelf::Verb::Set does.
  void set(const std::string &name, const Tensor &value);

  // These are for embeddings and the columns of hash tables.
  [[nodiscard]] Tensor readRows(const std::string &name, Ids ids);
  /// Throws if a hash table then has fewer rows than it was given since it was cleared.
  void writeRows(const std::string &name, Ids ids, const Tensor &rows);
  /// Gives all parts the verb, and returns the rows that they list.
  std::vector<std::int64_t> tell(const std::string &name, Shelf::Verb verb);

 private:
  [[nodiscard]] std::string ask(const plan::Holding &part, Shelf::Verb verb, Ids ids = {},
                                std::span<const std::byte> data = {});
  /// Calls `visit` with the rows that a part has: their positions in `ids`, and its ids for them.
  void forRows(const std::string &name, Ids ids,
               const std::function<void(const plan::Holding &, const std::vector<std::size_t> &,
                                        Ids)> &visit);

  ProcessId self_;
  Scope scope_;
  Shelf &shelf_;
  Client *client_;
  plan::Holdings variables_;
  std::map<std::string, plan::Holdings> parts_;
  std::map<const plan::Holding *, std::int64_t> given_;
};

}  // namespace fleet::runtime
