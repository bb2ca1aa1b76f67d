// The frames that clients send.
#pragma once

#include <cstdint>
#include <expected>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/message/bytes.h"
#include "server/rabbit_stream/protocol.h"

namespace sluice::server::rabbit_stream {

// Of any list or map in a request, other than a Publish's entries.
inline constexpr std::uint32_t kMaxListItems = 65'536;

using Properties = std::map<std::string, std::string, std::less<>>;

// Empty if there is none.
std::string_view property(const Properties& properties, std::string_view name);

// What has one publishing id: a message, or a sub-entry batch of them.
struct Entry {
  struct SubBatch {
    std::uint8_t codec = 0;
    std::uint16_t messages = 0;
  };
  std::uint64_t publishing_id = 0;
  std::string_view filter_value;  // Empty if there is none.
  std::optional<SubBatch> batch;
  std::string_view bytes;
};

struct EntryOutline {
  std::uint64_t publishing_id = 0;
  std::size_t bytes = 0;  // Of the whole entry.
};

// Of the entry that `input` starts with. Empty if its first fields are cut short, or malformed.
std::optional<EntryOutline> outline_entry(std::string_view input, bool with_filter_values);

// The entries of a Publish, decoded as they are taken. Borrows the frame.
class Entries {
 public:
  Entries() = default;
  Entries(std::string_view bytes, bool with_filter_values)
      : reader_(bytes), with_filter_values_(with_filter_values) {}

  bool empty() const { return reader_.empty(); }
  bool ok() const { return reader_.ok(); }
  Entry take();
  // Borrows `frame` instead, which is the same frame or part at its present address.
  void follow(std::string_view frame) {
    reader_ = FieldReader(frame.substr(frame.size() - reader_.rest().size()));
  }

 private:
  FieldReader reader_{{}};
  bool with_filter_values_ = false;
};

// Each command fills in the fields that it has.
struct Request {
  Key key{};
  std::uint32_t correlation = 0;
  std::uint8_t id = 0;  // Of a publisher or a subscription.
  std::string stream;   // Or a super stream.
  // Of a publisher, a consumer, a SASL mechanism or a virtual host; or a routing key.
  std::string name;
  std::vector<std::string> streams;
  std::vector<std::string> binding_keys;
  Properties properties;  // Or arguments.
  OffsetSpec start;
  std::uint64_t offset = 0;
  std::uint16_t credit = 0;
  std::string sasl_data;
  std::uint32_t max_frame_bytes = 0;
  std::uint32_t heartbeat_seconds = 0;
  bool takes_deliver_v2 = false;
  Entries entries;  // All are well formed.
};

// `frame` is what follows the size. An error says what is wrong with it.
std::expected<Request, std::string> parse_request(std::string_view frame);

}  // namespace sluice::server::rabbit_stream
