#include "runtime/distributed/collectives/segment.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <system_error>

#include "runtime/base/fail.h"

namespace fleet::runtime {
namespace {

/// The length of each half of a mailbox's address.
constexpr std::size_t kTokenSize = 32;

[[noreturn]] void failTo(std::string_view action) {
  const int error = errno;
  fail("cannot {}: {}", action, std::generic_category().message(error));
}

std::string randomToken() {
  std::array<std::uint64_t, 2> bits{};
  if (getentropy(bits.data(), sizeof bits) != 0) failTo("get random bytes");
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

Descriptor openSocket() {
  Descriptor result(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (result.get() < 0) failTo("open a Unix socket");
  return result;
}

/// The socket of the mailbox at an address. The leading null makes the name abstract.
struct SocketName {
  explicit SocketName(std::string_view address) {
    const char *end = fmt::format_to(name.sun_path + 1, "fleet-{}", address.substr(0, kTokenSize));
    size = end - reinterpret_cast<const char *>(&name);
  }

  sockaddr_un name{.sun_family = AF_UNIX};
  socklen_t size;
};

/// A datagram that holds a mailbox's secret and one file descriptor.
struct DescriptorMessage {
  DescriptorMessage() = default;
  DescriptorMessage(const DescriptorMessage &) = delete;
  DescriptorMessage &operator=(const DescriptorMessage &) = delete;

  std::array<char, kTokenSize> secret{};
  iovec body{.iov_base = secret.data(), .iov_len = secret.size()};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &body,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace

std::unique_ptr<Segment> Segment::create(std::size_t size) {
  // Growing a file past this limit would raise SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
    fail("cannot allocate a segment of {} bytes: `ulimit -f` allows {}", size, limit.rlim_cur);
  }
  Descriptor file(memfd_create("fleet-group", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (file.get() < 0) failTo("create a segment");
  if (TEMP_FAILURE_RETRY(fallocate(file.get(), 0, 0, static_cast<off_t>(size))) != 0) {
    failTo("allocate a segment");
  }
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    failTo("seal a segment");
  }
  return std::make_unique<Segment>(std::move(file), size);
}

Segment::Segment(Descriptor file, std::size_t size) : file_(std::move(file)), size_(size) {
  struct stat status{};
  if (fstat(file_.get(), &status) != 0) failTo("inspect a segment");
  if (std::cmp_not_equal(status.st_size, size)) {
    fail("the segment has {} bytes instead of {}", status.st_size, size);
  }
  void *data =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file_.get(), 0);
  if (data == MAP_FAILED) failTo("map a segment");
  data_ = static_cast<std::byte *>(data);
}

Segment::~Segment() { munmap(data_, size_); }

void Segment::sendTo(std::string_view address) const {
  if (address.size() != 2 * kTokenSize) fail("a peer has no mailbox for the segment");
  SocketName to(address);
  DescriptorMessage datagram;
  address.substr(kTokenSize).copy(datagram.secret.data(), kTokenSize);
  datagram.message.msg_name = &to.name;
  datagram.message.msg_namelen = to.size;
  cmsghdr *header = CMSG_FIRSTHDR(&datagram.message);
  header->cmsg_len = CMSG_LEN(sizeof(int));
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  const int fd = file_.get();
  std::memcpy(CMSG_DATA(header), &fd, sizeof fd);

  const Descriptor from = openSocket();
  if (sendmsg(from.get(), &datagram.message, MSG_NOSIGNAL) < 0) failTo("send a segment");
}

Mailbox::Mailbox() : socket_(openSocket()), address_(randomToken() + randomToken()) {
  const SocketName own(address_);
  if (bind(socket_.get(), reinterpret_cast<const sockaddr *>(&own.name), own.size) != 0) {
    failTo("bind a Unix socket");
  }
}

std::unique_ptr<Segment> Mailbox::collect(std::size_t size) {
  while (true) {
    DescriptorMessage datagram;
    if (recvmsg(socket_.get(), &datagram.message, MSG_CMSG_CLOEXEC) < 0)
      failTo("receive a segment");
    const cmsghdr *header = CMSG_FIRSTHDR(&datagram.message);
    if (header == nullptr || header->cmsg_type != SCM_RIGHTS) continue;
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(header), sizeof fd);
    Descriptor file(fd);
    if (address_.ends_with(std::string_view(datagram.secret.data(), kTokenSize))) {
      return std::make_unique<Segment>(std::move(file), size);
    }
  }
}

}  // namespace fleet::runtime
