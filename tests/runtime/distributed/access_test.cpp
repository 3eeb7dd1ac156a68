#include <gmock/gmock.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "runtime/base/fail.h"
#include "tests/runtime/distributed/test_bytes.h"
#include "tests/runtime/distributed/test_job.h"
#include "tests/runtime/distributed/test_proxy.h"

namespace fleet::runtime {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

template <typename T, void (*Free)(T *)>
std::unique_ptr<T, void (*)(T *)> own(T *object) {
  return {object, Free};
}

template <typename Write>
std::string pemOf(Write write) {
  const auto out = own<BIO, BIO_free_all>(BIO_new(BIO_s_mem()));
  write(out.get());
  char *text = nullptr;
  const long size = BIO_get_mem_data(out.get(), &text);
  return {text, text + size};
}

/// A certificate for `address` that is its own authority.
Tls makeTls(const std::string &address = "127.0.0.1") {
  const auto key = own<EVP_PKEY, EVP_PKEY_free>(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const auto owner = own<X509, X509_free>(X509_new());
  X509 *made = owner.get();
  X509_set_version(made, X509_VERSION_3);
  X509_gmtime_adj(X509_getm_notBefore(made), -3600);
  X509_gmtime_adj(X509_getm_notAfter(made), 3600);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char *>("job"), -1, -1, 0);
  X509_set_issuer_name(made, X509_get_subject_name(made));
  X509_set_pubkey(made, key.get());
  const auto names = own<X509_EXTENSION, X509_EXTENSION_free>(
      X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, ("IP:" + address).c_str()));
  X509_add_ext(made, names.get(), -1);
  X509_sign(made, key.get(), EVP_sha256());

  const std::string certificate = pemOf([&](BIO *out) { PEM_write_bio_X509(out, made); });
  const std::string secret = pemOf([&](BIO *out) {
    PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
  return {.certificate = certificate, .key = secret, .authority = certificate};
}

/// What a server and a trainer throw that cannot get together.
std::vector<std::string> failToMeet(const Access &server, const Access &trainer) {
  TestJob job(1, 1);
  job.members[0].options.access = server;
  job.members[1].options.access = trainer;
  for (auto &member : job.members) member.options.startTimeout = std::chrono::seconds(2);
  return job.run();
}

/// What passes between a server and a trainer that sends it a gradient.
std::string trafficWith(const Access &access) {
  TestJob job(1, 1);
  TestProxy proxy(job.endpoints[0]);
  job.members[1].options.proxies[job.endpoints[0]] = proxy.endpoint();
  for (auto &member : job.members) member.options.access = access;
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    if (role.is_worker()) return sendParts(cluster, 0, "step", {"a gradient"});
    Message message;
    cluster.receive(0, message);
    EXPECT_THAT(message.parts, ElementsAre("a gradient"));
  };
  EXPECT_THAT(job.run(body), Each(""));
  return proxy.traffic();
}

TEST(Token, IsNeverSent) {
  EXPECT_THAT(trafficWith({.token = "open sesame"}),
              AllOf(HasSubstr("a gradient"), Not(HasSubstr("open sesame"))));
}

TEST(Token, MustBeTheSame) {
  for (const auto &[server, trainer, how] :
       {std::tuple("a", "b", "has one, but server 0 has another"),
        std::tuple("a", "", "has none, but server 0 has one"),
        std::tuple("", "b", "has one, but server 0 has none")}) {
    const std::string reason = fmt::format("disagree on FLEET_JOB_TOKEN: trainer 0 {}", how);
    EXPECT_THAT(failToMeet({.token = server}, {.token = trainer}),
                ElementsAre(AllOf(HasSubstr("trainer 0 did not start"), HasSubstr(reason)),
                            HasSubstr(reason)));
  }
}

TEST(Token, IsRequiredBeyondLoopback) {
  // Server 0 calls nobody, so the other address is only a name here.
  TestJob job(1, 1);
  job.members = {
      {.role = UserDefinedRoleMaker({.role = Role::Server,
                                     .server_endpoints = {job.endpoints[0], "203.0.113.1:6174"},
                                     .worker_num = 1})}};
  EXPECT_THAT(job.run(), Each(HasSubstr("needs a token, because 203.0.113.1:6174 is not a loop")));
}

TEST(Tls, HidesTheMessages) {
  EXPECT_THAT(trafficWith({.tls = makeTls()}), Not(HasSubstr("a gradient")));
}

TEST(Tls, RefusesACallerOfAnotherAuthority) {
  const Tls ours = makeTls();
  Tls theirs = makeTls();
  theirs.authority = ours.authority;
  EXPECT_THAT(failToMeet({.tls = ours}, {.tls = theirs}), Each(HasSubstr("2 s; TLS is on")));
}

TEST(Tls, RefusesAListenerOfAnotherAuthority) {
  const Tls ours = makeTls();
  Tls theirs = makeTls();
  theirs.authority += ours.authority;
  EXPECT_THAT(failToMeet({.tls = theirs}, {.tls = ours}), Each(HasSubstr("2 s; TLS is on")));
}

TEST(Tls, RefusesTheCertificateOfAnotherHost) {
  const Tls tls = makeTls("127.0.0.2");
  EXPECT_THAT(failToMeet({.tls = tls}, {.tls = tls}), Each(HasSubstr("2 s; TLS is on")));
}

TEST(Tls, RefusesACallerWithout) {
  EXPECT_THAT(failToMeet({.tls = makeTls()}, {}), Each(HasSubstr("did not start within 2 s")));
}

TEST(Tls, NamesAFileOfNoUse) {
  const std::string folder = fmt::format("{}fleet-tls-{}/", testing::TempDir(), getpid());
  std::filesystem::create_directory(folder);
  const Tls tls = makeTls();
  std::ofstream(folder + "cert") << tls.certificate;
  std::ofstream(folder + "key") << tls.key;
  std::ofstream(folder + "other") << makeTls().key;
  const auto withKey = [&](const std::string &name) {
    return accessFromEnvironment({{"FLEET_TLS_CERT", folder + "cert"},
                                  {"FLEET_TLS_CA", folder + "cert"},
                                  {"FLEET_TLS_KEY", name.empty() ? "" : folder + name}});
  };
  EXPECT_EQ(withKey("key").tls->key, tls.key);
  for (const auto &wrong :
       {std::pair("", "FLEET_TLS_KEY is not set"), std::pair("absent", "cannot read FLEET_TLS_KEY"),
        std::pair("cert", "holds no unencrypted private key"),
        std::pair("other", "is not the key of FLEET_TLS_CERT")}) {
    EXPECT_THAT([&] { withKey(wrong.first); }, ThrowsMessage<Error>(HasSubstr(wrong.second)));
  }
  std::filesystem::remove_all(folder);
}

TEST(Listening, IsOnTheStatedAddressAlone) {
  const TestJob job(2, 1);
  const auto body = [&](Cluster &, const RoleMaker &role) {
    if (role.is_worker()) return;
    const std::string &own = job.endpoints[role.server_index()];
    EXPECT_TRUE(isListening(own));
    EXPECT_FALSE(isListening("127.0.0.2" + own.substr(own.find(':'))));
  };
  EXPECT_THAT(job.run(body), Each(""));
}

/// A server that holds 1 MiB for its trainer.
class MessageLimit : public testing::Test {
 protected:
  MessageLimit() {
    job.members[0].options.maxMessageBytes =
        clusterOptionsFromEnvironment({{"FLEET_MAX_MESSAGE_MB", "1"}}).maxMessageBytes;
  }

  TestJob job{1, 1};
};

TEST_F(MessageLimit, CountsMessagesThatWait) {
  for (const auto &burst : {std::pair(1, 1 << 20), std::pair(4, 300'000), std::pair(9000, 0)}) {
    const auto body = [&](Cluster &cluster, const RoleMaker &role) {
      for (int i = 0; role.is_worker() && i < burst.first; ++i) {
        sendParts(cluster, 0, "step", {pattern(0, burst.second)});
      }
      Message message;
      cluster.await([](int, std::size_t, const Message &) { return false; }, 0, message);
    };
    EXPECT_THAT(job.run(body),
                Each("server 0 failed: cannot take what trainer 0 sent: with 'step', "
                     "its messages that wait here exceed FLEET_MAX_MESSAGE_MB=1"));
  }
}

TEST_F(MessageLimit, DoesNotCountWhatIsTaken) {
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    Message message;
    for (int step = 0; step < 8; ++step) {
      if (role.is_worker()) sendParts(cluster, 0, "step", {pattern(step, 900'000)});
      if (role.is_server()) cluster.receive(0, message);
      cluster.share("taken", Audience::Everyone, pattern(step, 400'000));
    }
  };
  EXPECT_THAT(job.run(body), Each(""));
}

TEST_F(MessageLimit, CountsSharedValues) {
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    cluster.share("big", Audience::Everyone, pattern(0, role.is_worker() ? 3 << 20 : 0));
  };
  EXPECT_THAT(job.run(body), Each(HasSubstr("holds for it exceeds FLEET_MAX_MESSAGE_MB=1")));
}

}  // namespace
}  // namespace fleet::runtime
