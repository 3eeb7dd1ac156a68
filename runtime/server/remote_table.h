#pragma once

#include <list>
#include <mutex>

#include "runtime/server/server_client.h"
#include "runtime/tables/distinct.h"
#include "runtime/tables/shards.h"

namespace fleet::runtime {

/// A table on the servers. A read asks each server once, for each id once.
class RemoteTable final : public RowStore {
 public:
  RemoteTable(std::shared_ptr<ServerClient> client, const plan::Job &job, const std::string &name)
      : client_(std::move(client)), shards_(job, name), name_(name) {}

  [[nodiscard]] std::int64_t width() const override { return shards_.blocks()[0].width(); }
  [[nodiscard]] std::vector<std::int64_t> ids() override;
  [[nodiscard]] std::int64_t size() override;
  [[nodiscard]] bool isHashed() const override { return shards_.isHashed(); }
  void read(std::span<const Read> reads, Use use) override;
  void write(Ids ids, std::span<const Write> writes, bool counts) override;
  void prefetch(std::span<const Ids> lists) override;

 private:
  /// The requests for some lists of ids. Later lookups reuse the memory.
  struct Pull {
    struct Request {
      std::vector<std::int64_t> ids;
      std::int64_t ticket = 0;
      Message reply;
    };

    std::vector<std::int64_t> listed;
    std::vector<std::uint32_t> numbers;  ///< Of each listed id, among the distinct ids.
    Distinct distinct;
    std::vector<Request> requests;    ///< By block.
    std::vector<const float *> rows;  ///< By number. Null for an id that no block has.
  };
  /// A list of one Pull, which can be spliced into another list without allocating.
  using Held = std::list<Pull>;

  [[nodiscard]] Held spare();
  [[nodiscard]] Held prefetched(std::span<const Read> reads);
  void start(Pull &pull, Use use);
  void finish(Pull &pull);
  /// A request for this table, of no kind yet.
  [[nodiscard]] MessageView makeRequest() const;

  std::shared_ptr<ServerClient> client_;
  Shards shards_;
  std::string name_;
  std::mutex mutex_;
  Held started_, spares_;
};

}  // namespace fleet::runtime
