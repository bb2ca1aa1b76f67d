#include "engine/cluster/net/etcd_json.h"

#include <openssl/evp.h>
#include <simdjson.h>

#include <charconv>

#include "engine/cluster/net/text.h"

namespace sluice::cluster {
namespace {

using JsonValue = simdjson::simdjson_result<simdjson::dom::element>;

std::string quoted_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 2, '"');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(&text[1]),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  text.back() = '"';  // In place of OpenSSL's terminator.
  return text;
}

// simdjson 3.0 has no public call that writes a string.
std::string quoted_json(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string quoted = "\"";
  for (const char each : text) {
    const auto byte = static_cast<unsigned char>(each);
    if (byte < ' ' || each == '"' || each == '\\') {
      quoted += {'\\', 'u', '0', '0', kDigits[byte / 16], kDigits[byte % 16]};
    } else {
      quoted += each;
    }
  }
  return quoted + '"';
}

void add_element(std::string& list, const std::string& element) {
  if (!list.empty()) list += ',';
  list += element;
}

// The gateway leaves out every field that is zero or empty. Once a field has the wrong type, ok()
// is false, so a parser checks once, at its end.
class ReplyReader {
 public:
  explicit ReplyReader(std::string_view reply)
      : root_(parser_.parse(simdjson::padded_string(reply))), ok_(root_.is_object()) {}

  const JsonValue& root() const { return root_; }
  bool ok() const { return ok_; }
  void require(bool holds) { ok_ = ok_ && holds; }

  template <typename T>
  T get(const JsonValue& field, T absent = {}) {
    T value = absent;
    require(field.error() == simdjson::NO_SUCH_FIELD || field.get(value) == simdjson::SUCCESS);
    return value;
  }

  std::vector<JsonValue> list(const JsonValue& field) {
    std::vector<JsonValue> elements;
    simdjson::dom::array array;
    if (field.get(array) == simdjson::SUCCESS) {
      for (simdjson::dom::element each : array) elements.emplace_back(simdjson::dom::element(each));
    } else {
      require(field.error() == simdjson::NO_SUCH_FIELD);
    }
    return elements;
  }

  Revision revision(const JsonValue& field) {
    const auto text = get<std::string_view>(field, "0");
    Revision number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    require(error == std::errc() && end == text.end() && number >= 0);
    return number;
  }

  std::string bytes(const JsonValue& field) {
    const auto text = get<std::string_view>(field, "");
    std::string decoded(text.size() / 4 * 3 + 3, '\0');
    const int count = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(decoded.data()),
                                      reinterpret_cast<const unsigned char*>(text.data()),
                                      static_cast<int>(text.size()));
    // OpenSSL counts the padding in.
    const int padding =
        static_cast<int>(text.ends_with('=')) + static_cast<int>(text.ends_with("=="));
    require(count >= padding);
    decoded.resize(ok_ ? count - padding : 0);
    return decoded;
  }

  Entry entry(const JsonValue& pair, std::string_view key_prefix) {
    Entry found{bytes(pair["key"]), bytes(pair["value"]), revision(pair["mod_revision"])};
    require(found.key.starts_with(key_prefix) && found.revision > 0);
    found.key.erase(0, key_prefix.size());
    return found;
  }

 private:
  simdjson::dom::parser parser_;
  JsonValue root_;
  bool ok_;
};

}  // namespace

std::string EtcdJson::key_field(std::string_view key) const {
  return R"("key":)" + quoted_base64(root_ + std::string(key));
}

std::string EtcdJson::range_fields(std::string_view prefix, std::string_view first_key) const {
  std::string end = root_ + std::string(prefix);
  end.erase(end.find_last_not_of('\xff') + 1);
  ++end.back();
  return key_field(first_key) + R"(,"range_end":)" + quoted_base64(end);
}

std::string EtcdJson::page_request(std::string_view prefix, std::string_view first_key,
                                   Revision revision, std::size_t max_keys) const {
  return '{' + range_fields(prefix, first_key) + R"(,"revision":")" + std::to_string(revision) +
         R"(","limit":")" + std::to_string(max_keys) + R"("})";
}

std::string EtcdJson::probe_request() const { return '{' + key_field("") + '}'; }

std::string EtcdJson::transaction_request(const Transaction& transaction) const {
  std::string compare;
  std::string success;
  std::string failure;
  for (const auto& [key, revision] : transaction.conditions) {
    add_element(compare, '{' + key_field(key) +
                             R"(,"target":"MOD","result":"EQUAL","mod_revision":")" +
                             std::to_string(revision) + R"("})");
    add_element(failure, R"({"request_range":{)" + key_field(key) + "}}");
  }
  for (const auto& [key, value] : transaction.puts) {
    add_element(success, R"({"request_put":{)" + key_field(key) + R"(,"value":)" +
                             quoted_base64(value) + "}}");
  }
  for (const std::string& key : transaction.deleted_keys) {
    add_element(success, R"({"request_delete_range":{)" + key_field(key) + "}}");
  }
  for (const std::string& prefix : transaction.deleted_prefixes) {
    add_element(success, R"({"request_delete_range":{)" + range_fields(prefix, prefix) + "}}");
  }
  return R"({"compare":[)" + compare + R"(],"success":[)" + success + R"(],"failure":[)" + failure +
         "]}";
}

std::string EtcdJson::watch_request(Revision first) const {
  return R"({"create_request":{)" + range_fields("", "") + R"(,"start_revision":")" +
         std::to_string(first) + R"("}})";
}

std::string EtcdJson::token_request(std::string_view user, std::string_view password) {
  return R"({"name":)" + quoted_json(user) + R"(,"password":)" + quoted_json(password) + '}';
}

std::optional<EtcdPage> EtcdJson::parse_page(std::string_view reply) const {
  ReplyReader json(reply);
  EtcdPage page{.has_more = json.get<bool>(json.root()["more"])};
  page.listing.revision = json.revision(json.root()["header"]["revision"]);
  for (const JsonValue& pair : json.list(json.root()["kvs"])) {
    page.listing.entries.push_back(json.entry(pair, root_));
  }
  json.require(page.listing.revision > 0 && !(page.has_more && page.listing.entries.empty()));
  return json.ok() ? std::optional(std::move(page)) : std::nullopt;
}

std::optional<TransactionOutcome> EtcdJson::parse_outcome(std::string_view reply) const {
  ReplyReader json(reply);
  TransactionOutcome outcome{json.get<bool>(json.root()["succeeded"]),
                             json.revision(json.root()["header"]["revision"])};
  for (const JsonValue& response : json.list(json.root()["responses"])) {
    for (const JsonValue& pair : json.list(response["response_range"]["kvs"])) {
      outcome.current.push_back(json.entry(pair, root_));
    }
  }
  return json.ok() && outcome.revision > 0 ? std::optional(std::move(outcome)) : std::nullopt;
}

std::optional<WatchMessage> EtcdJson::parse_watch_message(std::string_view line) const {
  ReplyReader json(line);
  const JsonValue result = json.root()["result"];
  if (!result.is_object()) return WatchMessage{.end = parse_complaint(line)};
  WatchMessage message{.revision = json.revision(result["header"]["revision"]),
                       .is_compacted = json.revision(result["compact_revision"]) > 0};
  if (json.get<bool>(result["canceled"]) || message.is_compacted) {
    message.end = one_line(json.get<std::string_view>(result["cancel_reason"], "it was canceled"));
  }
  for (const JsonValue& event : json.list(result["events"])) {
    Entry& change = message.changes.emplace_back(json.entry(event["kv"], root_));
    if (json.get<std::string_view>(event["type"]) == "DELETE") change.value.reset();
  }
  return json.ok() ? std::optional(std::move(message)) : std::nullopt;
}

std::optional<std::string> EtcdJson::parse_token(std::string_view reply) {
  constexpr std::size_t kMaxTokenBytes = 16 << 10;
  ReplyReader json(reply);
  const auto token = json.get<std::string_view>(json.root()["token"]);
  // It goes into a header.
  for (const char each : token) json.require(each > ' ' && each <= '~');
  json.require(!token.empty() && token.size() <= kMaxTokenBytes);
  return json.ok() ? std::optional(std::string(token)) : std::nullopt;
}

std::string EtcdJson::parse_complaint(std::string_view reply) {
  const ReplyReader json(reply);
  std::string_view text;
  // The second is how a stream fails.
  const bool is_json = json.root()["message"].get(text) == simdjson::SUCCESS ||
                       json.root()["error"]["message"].get(text) == simdjson::SUCCESS;
  return one_line(is_json ? text : reply);
}

}  // namespace sluice::cluster
