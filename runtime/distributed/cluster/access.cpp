#include "runtime/distributed/cluster/access.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/rand.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <memory>
#include <system_error>

#include "runtime/base/fail.h"
#include "runtime/distributed/roles/environment_variable.h"
#include "runtime/distributed/roles/settings.h"

namespace fleet::runtime {
namespace {

constexpr int kNonceSize = 16;
constexpr std::size_t kMaxPemSize = std::size_t{4} << 20;

std::string readPem(const EnvironmentVariable &variable) {
  std::ifstream file(variable.value());
  std::string text(kMaxPemSize, '\0');
  if (!file || file.read(text.data(), std::ssize(text)).bad()) {
    fail("cannot read {}: {}", variable.str(), std::generic_category().message(errno));
  }
  return text.substr(0, file.gcount());
}

/// The first object in `text` that `read` understands.
template <typename T>
auto parsePem(const EnvironmentVariable &variable, const std::string &text, std::string_view kind,
              T *(*read)(BIO *, T **, pem_password_cb *, void *), void (*release)(T *)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), &BIO_free);
  const auto noPassword = [](char *, int, int, void *) { return -1; };
  std::unique_ptr<T, void (*)(T *)> object(read(input.get(), nullptr, noPassword, nullptr),
                                           release);
  if (!object) fail("{} holds no {} in PEM form", variable.str(), kind);
  return object;
}

// Reads the TLS files and checks them here, because gRPC would only log why it cannot use them.
Tls readTls(const EnvironmentVariable &certificate, const EnvironmentVariable &key,
            const EnvironmentVariable &authority) {
  Tls tls{
      .certificate = readPem(certificate), .key = readPem(key), .authority = readPem(authority)};
  parsePem(authority, tls.authority, "certificate", PEM_read_bio_X509, X509_free);
  const auto own =
      parsePem(certificate, tls.certificate, "certificate", PEM_read_bio_X509, X509_free);
  const auto secret =
      parsePem(key, tls.key, "unencrypted private key", PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (X509_check_private_key(own.get(), secret.get()) != 1) {
    fail("{} is not the key of {}", key.str(), certificate.str());
  }
  return tls;
}

/// A process leaves its job in an exit handler, and gRPC's threads run until then. OpenSSL's own
/// handler would come first, and free what they use.
[[gnu::constructor]] void keepOpenSslAtExit() {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
}

}  // namespace

Access accessFromEnvironment(const Environment &environment) {
  Access access{.token = readToken(environment)};
  const std::array files = {EnvironmentVariable(environment, "FLEET_TLS_CERT"),
                            EnvironmentVariable(environment, "FLEET_TLS_KEY"),
                            EnvironmentVariable(environment, "FLEET_TLS_CA")};
  for (const EnvironmentVariable &given : files) {
    if (!given) continue;
    for (const EnvironmentVariable &file : files) file.requireFor(given);
    access.tls = readTls(files[0], files[1], files[2]);
    break;
  }
  return access;
}

std::string makeNonce() {
  std::string nonce(kNonceSize, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char *>(nonce.data()), kNonceSize) != 1) {
    fail("cannot get random bytes from the system");
  }
  return nonce;
}

std::string sign(const std::string &token, std::string_view text) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  if (HMAC(EVP_sha256(), token.data(), static_cast<int>(token.size()),
           reinterpret_cast<const unsigned char *>(text.data()), text.size(), digest.data(),
           &size) == nullptr) {
    fail("cannot compute an HMAC");
  }
  return {digest.begin(), digest.begin() + size};
}

bool isSigned(const std::string &token, std::string_view text, std::string_view signature) {
  const std::string expected = sign(token, text);
  return signature.size() == expected.size() &&
         CRYPTO_memcmp(signature.data(), expected.data(), expected.size()) == 0;
}

}  // namespace fleet::runtime
