// The requests and replies of etcd's JSON gateway. It does no I/O.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/cluster/records/registry.h"

namespace sluice::cluster {

struct EtcdPage {
  Listing listing;  // With etcd's present revision, whichever was asked for.
  bool has_more = false;
};

struct WatchMessage {
  Revision revision = 0;
  std::vector<Entry> changes;
  std::optional<std::string> end;  // Why the watch is over.
  bool is_compacted = false;       // That is why.
};

// Puts one cluster's prefix before keys, and takes it off again. A reply that is malformed, or has
// a key without the prefix, parses as nothing.
class EtcdJson {
 public:
  explicit EtcdJson(std::string_view cluster) : root_("/sluice/" + std::string(cluster) + '/') {}

  // Of the keys with that prefix, from `first_key` on. Revision 0 is the present one.
  std::string page_request(std::string_view prefix, std::string_view first_key, Revision revision,
                           std::size_t max_keys) const;
  // The cheapest linearizable read. Its reply is a page.
  std::string probe_request() const;
  std::string transaction_request(const Transaction& transaction) const;
  std::string watch_request(Revision first) const;
  static std::string token_request(std::string_view user, std::string_view password);

  std::optional<EtcdPage> parse_page(std::string_view reply) const;
  std::optional<TransactionOutcome> parse_outcome(std::string_view reply) const;
  std::optional<WatchMessage> parse_watch_message(std::string_view line) const;
  static std::optional<std::string> parse_token(std::string_view reply);
  // What a reply with a status other than 200 says, as one line.
  static std::string parse_complaint(std::string_view reply);

 private:
  std::string key_field(std::string_view key) const;
  std::string range_fields(std::string_view prefix, std::string_view first_key) const;

  std::string root_;
};

}  // namespace sluice::cluster
