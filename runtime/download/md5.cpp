#include "runtime/download/md5.h"

#include <openssl/evp.h>

#include <array>
#include <memory>
#include <vector>

#include "runtime/base/fail.h"
#include "runtime/download/open_file.h"
#include "runtime/download/progress_reporter.h"

namespace fleet::download {

std::string md5OfFile(const std::filesystem::path &path) {
  const auto check = [&](bool succeeded) {
    if (!succeeded) fail("cannot verify {}: OpenSSL does not compute MD5 here", path.string());
  };
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX *)> context(EVP_MD_CTX_new(),
                                                                    EVP_MD_CTX_free);
  check(context && EVP_DigestInit(context.get(), EVP_md5()) == 1);

  const OpenFile file(path, O_RDONLY);
  std::vector<char> block(256 << 10);
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size()))) {
    if (count < 0) fail("cannot read {}: {}", path.string(), describe(errno));
    noteAdvance();
    check(EVP_DigestUpdate(context.get(), block.data(), count) == 1);
  }
  std::array<unsigned char, 16> digest{};
  check(EVP_DigestFinal(context.get(), digest.data(), nullptr) == 1);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace fleet::download
