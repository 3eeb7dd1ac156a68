#include <absl/strings/match.h>
#include <curl/curl.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/download/open_file.h"
#include "runtime/download/source.h"

namespace fleet::download {
namespace {

namespace fs = std::filesystem;

constexpr const char *kProtocols = "http,https";
constexpr long kMaxRedirects = 10;
constexpr long kRangeNotSatisfiable = 416;

std::string escape(const std::string &name) {
  fs::path escaped;
  for (const fs::path &part : fs::path(name)) {
    const std::unique_ptr<char, void (*)(void *)> text(curl_easy_escape(nullptr, part.c_str(), 0),
                                                       curl_free);
    escaped /= text.get();
  }
  return escaped;
}

bool mayPass(CURLcode code) {
  switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
      return true;
    default:
      return false;
  }
}

/// One GET, which asks for what `file` lacks and appends it.
class Request {
 public:
  Request(const std::string &url, const fs::path &file, const Settings &settings,
          ProgressReporter &progress)
      : path_(file),
        file_(file, O_WRONLY | O_CREAT | O_APPEND),
        offset_(static_cast<curl_off_t>(fs::file_size(file))),
        isSecure_(absl::StartsWithIgnoreCase(url, "https://")),
        stallTimeout_(settings.stallTimeout),
        progress_(progress) {
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PROTOCOLS_STR, kProtocols);
    set(CURLOPT_REDIR_PROTOCOLS_STR, isSecure_ ? "https" : kProtocols);
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, kMaxRedirects);
    set(CURLOPT_USERAGENT, "fleet");
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT_MS,
        static_cast<long>(std::ceil(settings.connectTimeout.count() * 1000)));
    set(CURLOPT_RESUME_FROM_LARGE, offset_);
    set(CURLOPT_ERRORBUFFER, message_.data());
    set(CURLOPT_WRITEFUNCTION, &Request::onData);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, &Request::onTick);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
    if (!settings.caFile.empty()) set(CURLOPT_CAINFO, settings.caFile.c_str());
  }

  /// Returns false if the server will not send the rest of a file.
  bool perform() {
    const CURLcode code = curl_easy_perform(curl_.get());
    const long answer = status();
    if (offset_ > 0 && (code == CURLE_RANGE_ERROR || answer == kRangeNotSatisfiable)) return false;
    if (writeError_ != 0) fail("cannot write {}: {}", path_.string(), describe(writeError_));
    if (code == CURLE_ABORTED_BY_CALLBACK) {
      throw TransientError(
          fmt::format("no data came for {} s (stall_timeout)", stallTimeout_.count()));
    }
    if (code == CURLE_OK && carriesFile()) return true;

    const bool refused = code == CURLE_OK || code == CURLE_HTTP_RETURNED_ERROR;
    std::string cause = message_[0] != '\0' ? message_.data() : curl_easy_strerror(code);
    if (refused) cause = fmt::format("the server answered with HTTP status {}", answer);
    if (code == CURLE_PEER_FAILED_VERIFICATION) cause += "; ca_file names certificates to trust";
    if (code == CURLE_UNSUPPORTED_PROTOCOL && isSecure_)
      cause = "the server redirects from HTTPS to an address that is not HTTPS";
    if (refused && (answer == 429 || answer == 503)) {
      curl_off_t wait = 0;
      curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &wait);
      throw BusyError(cause, Seconds(wait));
    }
    if (refused ? answer >= 500 || answer == 408 : mayPass(code)) throw TransientError(cause);
    throw Error(cause);
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    const CURLcode code = curl_easy_setopt(curl_.get(), option, value);
    if (code != CURLE_OK) fail("libcurl refuses a setting: {}", curl_easy_strerror(code));
  }

  [[nodiscard]] long status() const {
    long answer = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &answer);
    return answer;
  }

  [[nodiscard]] bool carriesFile() const { return status() == 200 || status() == 206; }

  static std::size_t onData(char *data, std::size_t, std::size_t size, void *self) {
    auto &request = *static_cast<Request *>(self);
    if (!request.carriesFile()) return size;
    for (std::size_t done = 0; done < size;) {
      const ssize_t count =
          TEMP_FAILURE_RETRY(write(request.file_.get(), data + done, size - done));
      if (count < 0) {
        request.writeError_ = errno;
        return 0;
      }
      done += count;
    }
    request.progress_.receive(size);
    request.heard_ = Clock::now();
    return size;
  }

  static int onTick(void *self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    const auto &request = *static_cast<Request *>(self);
    return Clock::now() - request.heard_ > request.stallTimeout_ ? 1 : 0;
  }

  fs::path path_;
  OpenFile file_;
  curl_off_t offset_;
  bool isSecure_;
  Seconds stallTimeout_;
  ProgressReporter &progress_;
  Clock::time_point heard_ = Clock::now();
  int writeError_ = 0;
  std::array<char, CURL_ERROR_SIZE> message_{};
  std::unique_ptr<CURL, void (*)(CURL *)> curl_{curl_easy_init(), curl_easy_cleanup};
};

class WebSource : public Source {
 public:
  explicit WebSource(Settings settings) : settings_(std::move(settings)) {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (started != CURLE_OK) fail("cannot start libcurl: {}", curl_easy_strerror(started));
    for (const char *variable : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
      const char *value = std::getenv(variable);
      if (value && settings_.caFile.empty()) settings_.caFile = value;
    }
  }

  /// The file's URL, without any user and password.
  std::string locate(const std::string &name) const override {
    std::string url = joinRemote(settings_.bosPath, name);
    const std::size_t host = url.find("//") + 2;
    const std::size_t at = url.rfind('@', url.find('/', host));
    return at == std::string::npos ? url : url.erase(host, at + 1 - host);
  }

  void fetch(const std::string &name, const fs::path &file,
             ProgressReporter &progress) const override {
    const std::string url = joinRemote(settings_.bosPath, escape(name));
    while (!Request(url, file, settings_, progress).perform()) fs::remove(file);
  }

 private:
  Settings settings_;
};

}  // namespace

bool isWebAddress(const std::string &text) {
  return absl::StartsWithIgnoreCase(text, "http://") ||
         absl::StartsWithIgnoreCase(text, "https://");
}

std::unique_ptr<Source> makeWebSource(const Settings &settings) {
  return std::make_unique<WebSource>(settings);
}

}  // namespace fleet::download
