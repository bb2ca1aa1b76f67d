#include "engine/cluster/net/etcd.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "engine/cluster/net/etcd_json.h"
#include "engine/cluster/net/etcd_watch.h"
#include "engine/cluster/net/gateway.h"
#include "engine/cluster/net/text.h"
#include "io/support/try.h"

namespace sluice::cluster {
namespace {

// So many streams with the most metadata fit in one reply.
constexpr std::size_t kKeysInPage = 500;
constexpr std::size_t kMaxListingBytes = std::size_t{1} << 30;

class GatewayEtcd final : public Etcd {
 public:
  explicit GatewayEtcd(EtcdOptions options)
      : json_(options.cluster), gateway_(std::move(options)) {}

  Result<Listing> list(std::string_view prefix, const std::stop_token& stop) override {
    Listing listing;
    std::size_t listed_bytes = 0;
    for (std::string first_key(prefix);; first_key = listing.entries.back().key + '\0') {
      const Gateway::Call request{
          "/v3/kv/range", json_.page_request(prefix, first_key, listing.revision, kKeysInPage)};
      const std::string reply = SLUICE_TRY(gateway_.call(request, stop));
      std::optional<EtcdPage> page = json_.parse_page(reply);
      if (!page || (page->has_more && page->listing.entries.back().key < first_key)) {
        return malformed_reply();
      }
      listed_bytes += reply.size();
      if (listed_bytes > kMaxListingBytes) {
        return net_error(ErrorCode::kLimitExceeded, "the cluster's keys in etcd take over 1 GiB");
      }
      if (listing.revision == 0) listing.revision = page->listing.revision;
      std::ranges::move(page->listing.entries, std::back_inserter(listing.entries));
      if (!page->has_more) return listing;
    }
  }

  Result<TransactionOutcome> transact(const Transaction& transaction,
                                      const std::stop_token& stop) override {
    const bool only_reads = transaction.puts.empty() && transaction.deleted_keys.empty() &&
                            transaction.deleted_prefixes.empty();
    const Gateway::Call request{"/v3/kv/txn", json_.transaction_request(transaction), only_reads};
    const std::string reply = SLUICE_TRY(gateway_.call(request, stop));
    std::optional<TransactionOutcome> outcome = json_.parse_outcome(reply);
    if (!outcome) return malformed_reply();
    return std::move(*outcome);
  }

  void watch(Revision after, const Watcher& watcher, const std::stop_token& stop) override {
    EtcdWatch(*this, gateway_, json_, watcher, stop).run(after);
  }

 private:
  std::unexpected<Error> malformed_reply() {
    gateway_.give_up_on(gateway_.chosen_member());
    return net_error(ErrorCode::kUnavailable,
                     "etcd's reply is malformed; check that its URLs are those for clients");
  }

  EtcdJson json_;
  Gateway gateway_;
};

Result<> check_etcd_credentials(const EtcdOptions& options) {
  if (options.user.empty() != options.password.empty()) {
    return net_error(ErrorCode::kInvalidArgument, "give both a user and a password for etcd");
  }
  if (options.tls.certificate.empty() != options.tls.key.empty()) {
    return net_error(ErrorCode::kInvalidArgument, "give both a certificate and its key for etcd");
  }
  SLUICE_TRY(check_readable("the certificate for etcd", options.tls.certificate));
  SLUICE_TRY(check_readable("the key for etcd", options.tls.key));
  return check_readable("the authority for etcd", options.tls.authority);
}

}  // namespace

Result<std::shared_ptr<Etcd>> Etcd::make(const EtcdOptions& options) {
  SLUICE_TRY(check_cluster_or_node_name("cluster", options.cluster));
  if (options.urls.empty() || options.urls.size() > Gateway::kMaxMembers) {
    return net_error(options.urls.empty() ? ErrorCode::kInvalidArgument : ErrorCode::kLimitExceeded,
                     "give 1 to " + std::to_string(Gateway::kMaxMembers) + " URLs of etcd");
  }
  EtcdOptions checked = options;
  for (std::string& url : checked.urls) url = SLUICE_TRY(etcd_origin(url));
  SLUICE_TRY(check_etcd_credentials(options));
  return std::make_shared<GatewayEtcd>(std::move(checked));
}

}  // namespace sluice::cluster
