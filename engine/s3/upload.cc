#include "engine/s3/upload.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <new>
#include <sstream>

#include "engine/s3/text.h"
#include "io/support/try.h"

namespace sluice::s3 {
namespace {

// Hashing so much takes under a millisecond, between the pauses that the source makes.
constexpr std::size_t kPieceBytes = 256 << 10;

class Sha256 {
 public:
  Sha256() { check(context_ ? EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) : 0); }

  void add(std::span<const char> bytes) {
    check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
  }

  std::string finish() {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    std::array<char, 2 * SHA256_DIGEST_LENGTH + 1> hex{};
    check(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr));
    check(OPENSSL_buf2hexstr_ex(hex.data(), hex.size(), nullptr, digest.data(), digest.size(), 0));
    return lower_cased(hex.data());
  }

 private:
  static void check(int outcome) {
    if (outcome != 1) throw std::bad_alloc();
  }

  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free};
};

class Upload {
 public:
  Upload(Client& client, const Task& task, std::uint64_t size_bytes,
         const ObjectStore::Source& source, const std::stop_token& stop, std::span<char> buffer)
      : client_(client),
        task_(task),
        size_bytes_(size_bytes),
        source_(source),
        stop_(stop),
        buffer_(buffer) {}

  Result<> put_whole() {
    const Payload payload = SLUICE_TRY(load_part(0));
    SLUICE_TRY(client_.send(task_, {.method = "PUT", .payload = payload}, stop_));
    return {};
  }

  Result<> put_in_parts() {
    const Request request{
        .method = "POST", .query = {{"uploads", ""}}, .root = "InitiateMultipartUploadResult"};
    const Answer answer = SLUICE_TRY(client_.send(task_, request, stop_));
    id_ = answer.document.document_element().child_value("UploadId");
    if (id_.empty()) {
      return std::unexpected(client_.error(task_, diagnose_nonsense("the reply has no UploadId")));
    }
    const Result<std::string> parts = send_parts();
    Result<> outcome = parts ? complete(*parts) : std::unexpected(parts.error());
    if (!outcome) abort_briefly();
    return outcome;
  }

 private:
  // The part stays in the buffer for its retries, so the source gives each byte once.
  Result<Payload> load_part(std::uint64_t position) {
    const std::span part = buffer_.first(std::min(buffer_.size(), size_bytes_ - position));
    Sha256 hash;
    for (std::size_t at = 0; at < part.size(); at += kPieceBytes) {
      if (stop_.stop_requested()) return std::unexpected(client_.stopped(task_));
      const std::span piece = part.subspan(at, std::min(kPieceBytes, part.size() - at));
      SLUICE_TRY(source_(position + at, piece));
      hash.add(piece);
    }
    return Payload{{part.data(), part.size()}, hash.finish()};
  }

  // Returns the list of them that completes the upload.
  Result<std::string> send_parts() {
    pugi::xml_document document;
    pugi::xml_node list = document.append_child("CompleteMultipartUpload");
    list.append_attribute("xmlns") = "http://s3.amazonaws.com/doc/2006-03-01/";
    for (std::uint64_t position = 0; position < size_bytes_; position += buffer_.size()) {
      const std::string number = std::to_string(position / buffer_.size() + 1);
      const Payload payload = SLUICE_TRY(load_part(position));
      const Request request{.method = "PUT",
                            .query = {{"partNumber", number}, {"uploadId", id_}},
                            .payload = payload};
      const Answer answer = SLUICE_TRY(client_.send(task_, request, stop_));
      pugi::xml_node part = list.append_child("Part");
      part.append_child("PartNumber").text() = number.c_str();
      part.append_child("ETag").text() = answer.etag.c_str();
    }
    std::ostringstream text;
    document.save(text, "", pugi::format_raw);
    return std::move(text).str();
  }

  Result<> complete(const std::string& parts) {
    Sha256 hash;
    hash.add(parts);
    const Request request{.method = "POST",
                          .query = {{"uploadId", id_}},
                          .payload = {parts, hash.finish(), "application/xml"},
                          .root = "CompleteMultipartUploadResult"};
    const auto answer = client_.send(task_, request, stop_);
    if (answer) return {};
    // An attempt whose reply was lost may have worked. A key never has two contents, so an object
    // of the right size is this one.
    if (answer.error().s3_code == "NoSuchUpload") {
      std::array<char, 2> end{};
      const Result<std::size_t> read_bytes = client_.read(task_, {size_bytes_ - 1, end}, stop_);
      if (read_bytes && *read_bytes == 1) return {};
      if (!read_bytes && read_bytes.error().code != ErrorCode::kNotFound) {
        return std::unexpected(read_bytes.error());
      }
    }
    return std::unexpected<Error>(answer.error());
  }

  // The caller has waited long already, or wants to stop. What this misses is left for
  // discard_unfinished.
  void abort_briefly() {
    const bool is_stopping = stop_.stop_requested();
    client_.send_and_forget(task_, {.method = "DELETE", .query = {{"uploadId", id_}}},
                            std::chrono::milliseconds(is_stopping ? 80 : 2'000),
                            is_stopping ? std::stop_token() : stop_);
  }

  Client& client_;
  const Task& task_;
  std::uint64_t size_bytes_;
  const ObjectStore::Source& source_;
  const std::stop_token& stop_;
  std::span<char> buffer_;  // As large as a part.
  std::string id_;
};

}  // namespace

Result<> upload(Client& client, std::string_view key, std::uint64_t size_bytes,
                const ObjectStore::Source& source, const std::stop_token& stop) {
  const Task task{"write", key};
  if (size_bytes > kMaxObjectBytes) {
    return std::unexpected(client.error(task, {.code = ErrorCode::kLimitExceeded,
                                               .cause = "it is over S3's limit of 5 TiB",
                                               .advice = "use smaller objects"}));
  }
  const std::uint64_t part_bytes = std::min(
      size_bytes, std::max(client.options().part_bytes, (size_bytes + kMaxParts - 1) / kMaxParts));
  // Not zeroed, so that its pages are touched at the source's pace.
  const std::unique_ptr<char, decltype(&std::free)> buffer(
      static_cast<char*>(std::malloc(std::max<std::size_t>(part_bytes, 1))), std::free);
  if (!buffer) throw std::bad_alloc();
  Upload job(client, task, size_bytes, source, stop, {buffer.get(), part_bytes});
  return size_bytes == part_bytes ? job.put_whole() : job.put_in_parts();
}

}  // namespace sluice::s3
