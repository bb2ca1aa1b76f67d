#include "engine/s3/store.h"

#include <algorithm>
#include <array>
#include <new>

#include "engine/s3/client.h"
#include "engine/s3/listing.h"
#include "engine/s3/upload.h"
#include "io/support/try.h"

namespace sluice::s3 {
namespace {

template <typename Call>
auto without_throwing(const Call& call) -> decltype(call()) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    return std::unexpected(Error{ErrorCode::kNoResources, "out of memory"});  // Needs none.
  }
}

class BucketStore final : public ObjectStore {
 public:
  BucketStore(Location location, Endpoint endpoint, Options options)
      : client_(std::move(location), std::move(endpoint), std::move(options)) {}

  Result<> put(std::string_view key, std::uint64_t size_bytes, const Source& source,
               const std::stop_token& stop) override {
    return without_throwing([&]() -> Result<> {
      SLUICE_TRY(check_key({"write", key}));
      return upload(client_, key, size_bytes, source, stop);
    });
  }

  Result<std::size_t> get(std::string_view key, std::uint64_t position, std::span<char> into,
                          const std::stop_token& stop) override {
    return without_throwing([&]() -> Result<std::size_t> {
      const Task task{"read", key};
      SLUICE_TRY(check_key(task));
      // No range is empty, and the caller is still to learn whether the object is there.
      std::array<char, 1> spare{};
      const std::size_t read_bytes =
          SLUICE_TRY(client_.read(task, {position, into.empty() ? spare : into}, stop));
      return std::min(read_bytes, into.size());
    });
  }

  Result<std::vector<Object>> list(std::string_view prefix, const std::stop_token& stop) override {
    return without_throwing([&] { return list_objects(client_, prefix, stop); });
  }

  Result<> remove(std::string_view key, const std::stop_token& stop) override {
    return without_throwing([&]() -> Result<> {
      const Task task{"remove", key};
      SLUICE_TRY(check_key(task));
      return send_delete(task, {}, stop);
    });
  }

  Result<> discard_unfinished(std::string_view prefix, const std::stop_token& stop) override {
    return without_throwing([&]() -> Result<> {
      const std::vector<UnfinishedUpload> uploads = SLUICE_TRY(list_uploads(client_, prefix, stop));
      for (const auto& [key, id] : uploads) {
        SLUICE_TRY(send_delete({"abort an upload of", key}, {{"uploadId", id}}, stop));
      }
      return {};
    });
  }

 private:
  // With no key, a request would create or delete the bucket.
  Result<> check_key(const Task& task) const {
    if (!task.key.empty()) return {};
    return std::unexpected(client_.error(task, {.code = ErrorCode::kInvalidArgument,
                                                .cause = "the key is empty",
                                                .advice = "name an object"}));
  }

  Result<> send_delete(const Task& task, Query query, const std::stop_token& stop) {
    const auto answer = client_.send(task, {.method = "DELETE", .query = std::move(query)}, stop);
    if (answer || answer.error().s3_code == "NoSuchKey" ||
        answer.error().s3_code == "NoSuchUpload") {
      return {};
    }
    return std::unexpected<Error>(answer.error());
  }

  Client client_;
};

}  // namespace

std::shared_ptr<ObjectStore> make_store(Location location, Endpoint endpoint, Options options) {
  return std::make_shared<BucketStore>(std::move(location), std::move(endpoint),
                                       std::move(options));
}

}  // namespace sluice::s3
