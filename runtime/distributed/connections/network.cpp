#include "runtime/distributed/connections/network.h"

#include <absl/synchronization/mutex.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/distributed/connections/grpc_stream.h"
#include "runtime/distributed/roles/timeout.h"

namespace fleet::runtime {
namespace {

constexpr int kFirstRetryMs = 100;
constexpr int kLongestRetryMs = 250;
constexpr std::chrono::milliseconds kClosePatience{250};
constexpr std::chrono::seconds kShutdownPatience{1};

/// gRPC drops connections to keep the bytes that a listener has read, but not handed over, below
/// this limit.
constexpr std::size_t kMaxBuffered = std::size_t{1} << 30;

const char *methodOf(Service service) {
  return service == Service::Control ? "/fleet.wire.Job/Control" : "/fleet.wire.Job/Messages";
}

std::shared_ptr<grpc::Channel> channelTo(
    const Endpoint &peer, const std::shared_ptr<grpc::ChannelCredentials> &credentials) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetMaxReceiveMessageSize(Connection::kMaxFrameSize);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // To be able to retry, gRPC would keep what was sent until the peer's first answer.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kFirstRetryMs);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kLongestRetryMs);
  return grpc::CreateCustomChannel("dns:///" + peer.str(), credentials, arguments);
}

std::shared_ptr<grpc::ChannelCredentials> clientCredentials(const std::optional<Tls> &tls) {
  if (!tls) return grpc::InsecureChannelCredentials();
  return grpc::SslCredentials({.pem_root_certs = tls->authority,
                               .pem_private_key = tls->key,
                               .pem_cert_chain = tls->certificate});
}

std::shared_ptr<grpc::ServerCredentials> serverCredentials(const std::optional<Tls> &tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->authority;
  options.pem_key_cert_pairs.push_back({.private_key = tls->key, .cert_chain = tls->certificate});
  return grpc::SslServerCredentials(options);
}

struct ClientCall final : Call {
  ClientCall(const std::shared_ptr<grpc::Channel> &channel, Service service, bool awaitsListener,
             grpc::CompletionQueue &queue) {
    context.set_wait_for_ready(awaitsListener);
    stream = grpc::GenericStub(channel).PrepareCall(&context, methodOf(service), &queue);
  }

  void read(grpc::ByteBuffer &buffer, void *tag) override { stream->Read(&buffer, tag); }
  void write(const grpc::ByteBuffer &buffer, void *tag) override { stream->Write(buffer, tag); }
  void cancel() override { context.TryCancel(); }

  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
};

struct ServerCall final : Call {
  void read(grpc::ByteBuffer &buffer, void *tag) override { stream.Read(&buffer, tag); }
  void write(const grpc::ByteBuffer &buffer, void *tag) override { stream.Write(buffer, tag); }
  void cancel() override { context.TryCancel(); }

  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream{&context};
};

}  // namespace

class Network::Loop {
 public:
  Loop(const std::optional<Endpoint> &endpoint, const std::optional<Tls> &tls,
       StreamConnector::Options options)
      : credentials_(clientCredentials(tls)),
        connector_(std::move(options), std::bind_front(&Loop::connect, this)) {
    // Debian's Abseil is a debug build, in which each of gRPC's locks would update a global graph.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    if (!endpoint) {
      queue_ = std::make_unique<grpc::CompletionQueue>();
      return;
    }
    // gRPC gives its reason for not listening only to its log.
    requireListenable(*endpoint);
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(Connection::kMaxFrameSize);
    // gRPC checks a frame's size only once it holds the whole frame, and before it decompresses the
    // frame.
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(kMaxBuffered));
    builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
    builder.AddListeningPort(endpoint->str(), serverCredentials(tls));
    builder.RegisterAsyncGenericService(&service_);
    std::unique_ptr<grpc::ServerCompletionQueue> queue = builder.AddCompletionQueue();
    serverQueue_ = queue.get();
    queue_ = std::move(queue);
    server_ = builder.BuildAndStart();
    if (!server_) fail("cannot listen on {}", endpoint->str());
  }

  [[nodiscard]] StreamConnector &connector() { return connector_; }

  void start(std::function<void()> tick) {
    tick_ = std::move(tick);
    if (server_) requestCall();
    thread_ = std::thread([this] { run(); });
  }

  void synchronize(const std::function<void()> &action) {
    const std::scoped_lock lock(mutex_);
    action();
  }

  /// Ends all callbacks, and the start of any new operation.
  void silence() {
    std::unique_lock lock(mutex_);
    tick_ = nullptr;
    connector_.closeAll();
    handled_.wait_for(lock, kClosePatience, [&] { return connector_.allClosed(); });
    silenced_ = true;
    for (const auto &[address, stream] : streams_) stream->close();
  }

  /// Waits for the operations under way, and releases everything that gRPC holds.
  void shutDown() {
    if (!thread_.joinable()) thread_ = std::thread([this] { run(); });
    if (server_) server_->Shutdown(std::chrono::system_clock::now());
    queue_->Shutdown();
    thread_.join();
    server_.reset();
    queue_.reset();
  }

 private:
  std::shared_ptr<Connection> connect(const Endpoint &peer, Service service,
                                      Connection::Handler handler) {
    // In Kubernetes, a name appears or moves once its pod runs. A channel that waited would back
    // off from looking it up again for two minutes, so the call fails and the next tick makes
    // another.
    const bool awaitsListener = service == Service::Control && peer.isNumeric();
    auto call = std::make_unique<ClientCall>(channelTo(peer, credentials_), service, awaitsListener,
                                             *queue_);
    grpc::GenericClientAsyncReaderWriter &opener = *call->stream;
    const std::shared_ptr<GrpcStream> stream = add(std::move(call));
    stream->setHandler(std::move(handler));
    opener.StartCall(stream->opening());
    return stream;
  }

  std::shared_ptr<GrpcStream> add(std::unique_ptr<Call> call) {
    auto stream = std::make_shared<GrpcStream>(std::move(call));
    streams_.emplace(stream.get(), stream);
    return stream;
  }

  void requestCall() {
    incoming_ = std::make_unique<ServerCall>();
    service_.RequestCall(&incoming_->context, &incoming_->stream, serverQueue_, serverQueue_,
                         &incoming_);
  }

  void acceptCall(bool ok) {
    std::unique_ptr<ServerCall> call = std::move(incoming_);
    if (!ok) return;
    const std::string method = call->context.method();
    const std::shared_ptr<GrpcStream> stream = add(std::move(call));
    bool accepted = false;
    if (!silenced_) {
      requestCall();
      for (const Service service : {Service::Control, Service::Messages}) {
        if (method != methodOf(service)) continue;
        stream->setHandler(connector_.answer(service, stream));
        accepted = true;
      }
    }
    complete(stream->opening(), accepted);
  }

  void complete(const GrpcStream::Operation *operation, bool ok) {
    const GrpcStream *stream = operation->stream;
    if (operation->stream->complete(operation, ok, !silenced_)) streams_.erase(stream);
  }

  void run() {
    using Clock = std::chrono::steady_clock;
    Clock::time_point nextTick = Clock::now() + kTick;
    while (true) {
      void *tag = nullptr;
      bool ok = false;
      const auto status = queue_->AsyncNext(
          &tag, &ok, std::chrono::system_clock::now() + (nextTick - Clock::now()));
      if (status == grpc::CompletionQueue::SHUTDOWN) return;

      const std::scoped_lock lock(mutex_);
      if (status == grpc::CompletionQueue::GOT_EVENT) {
        if (tag == &incoming_) {
          acceptCall(ok);
        } else {
          complete(static_cast<const GrpcStream::Operation *>(tag), ok);
        }
      }
      if (Clock::now() >= nextTick) {
        nextTick = Clock::now() + kTick;
        if (!silenced_) connector_.tick();
        if (tick_) tick_();
      }
      if (!tick_) handled_.notify_one();
    }
  }

  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::CompletionQueue> queue_;
  grpc::ServerCompletionQueue *serverQueue_ = nullptr;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<ServerCall> incoming_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
  StreamConnector connector_;
  std::function<void()> tick_;  // Empty once the network is closing.
  std::thread thread_;

  std::mutex mutex_;  // Held while a callback runs.
  std::unordered_map<const GrpcStream *, std::shared_ptr<GrpcStream>> streams_;
  std::condition_variable handled_;
  bool silenced_ = false;
};

Network::Network(const std::optional<Endpoint> &endpoint, const std::optional<Tls> &tls,
                 StreamConnector::Options options)
    : loop_(std::make_shared<Loop>(endpoint, tls, std::move(options))) {}

Network::~Network() {
  loop_->silence();
  // Cancelling a call does not end a write that is stuck in the socket of a stopped peer, so the
  // shutdown runs on a thread that can be left behind.
  std::packaged_task<void()> task([loop = std::move(loop_)] { loop->shutDown(); });
  const std::future<void> done = task.get_future();
  std::thread thread(std::move(task));
  if (done.wait_for(kShutdownPatience) == std::future_status::ready) {
    thread.join();
  } else {
    thread.detach();
  }
}

StreamConnector &Network::connector() { return loop_->connector(); }

void Network::start(std::function<void()> tick) { loop_->start(std::move(tick)); }

void Network::synchronize(const std::function<void()> &action) { loop_->synchronize(action); }

}  // namespace fleet::runtime
