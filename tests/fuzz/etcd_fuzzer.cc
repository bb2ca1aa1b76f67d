// Parses the input as each kind of etcd's replies.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "engine/cluster/net/etcd_json.h"

namespace sluice::cluster {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void check_line(std::string_view text) {
  require(std::ranges::all_of(text, [](char each) { return each >= ' ' && each <= '~'; }));
}

void check_entries(const std::vector<Entry>& entries, std::string_view reply) {
  for (const Entry& each : entries) {
    require(each.revision > 0 && each.key.size() + each.value.value_or("").size() < reply.size());
  }
}

void check(std::string_view reply) {
  const EtcdJson json("c");
  if (const auto page = json.parse_page(reply)) {
    require(page->listing.revision > 0 && !(page->has_more && page->listing.entries.empty()));
    check_entries(page->listing.entries, reply);
  }
  if (const auto outcome = json.parse_outcome(reply)) check_entries(outcome->current, reply);
  if (const auto message = json.parse_watch_message(reply)) {
    check_entries(message->changes, reply);
    check_line(message->end.value_or(""));
  }
  check_line(EtcdJson::parse_token(reply).value_or(""));
  check_line(EtcdJson::parse_complaint(reply));
}

}  // namespace
}  // namespace sluice::cluster

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  sluice::cluster::check({reinterpret_cast<const char*>(data), size});
  return 0;
}
