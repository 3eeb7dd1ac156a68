#pragma once

#include "runtime/core/messenger.h"
#include "runtime/server/server_client.h"

namespace fleet::runtime {

/// A trainer's end of its exchange with the servers, for a synchronous job: the plan sends the
/// gradients and receives the parameters, and tables look up their rows on the servers.
class Communicator : public Messenger {
 public:
  Communicator(Cluster &cluster, const plan::Job &job)
      : cluster_(cluster), job_(job), client_(std::make_shared<ServerClient>(cluster)) {}
  ~Communicator() override { client_->close(); }
  Communicator(const Communicator &) = delete;
  Communicator &operator=(const Communicator &) = delete;

  [[nodiscard]] const plan::Job &job() const final { return job_; }
  void send(int peer, std::string_view tag, std::span<const MessagePart> parts,
            std::int64_t samples) override;
  void receive(const plan::Exchange &from,
               const std::function<void(int peer, Message &)> &take) final;
  [[nodiscard]] std::shared_ptr<RowStore> openTable(const plan::MakeTable &spec) override;

  [[nodiscard]] const std::shared_ptr<ServerClient> &client() const { return client_; }

 private:
  Cluster &cluster_;
  const plan::Job &job_;
  std::shared_ptr<ServerClient> client_;
  Message message_;
};

}  // namespace fleet::runtime
