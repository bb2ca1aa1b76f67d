#include "engine/cluster/net/etcd.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <map>
#include <mutex>
#include <thread>

#include "engine/cluster/net/etcd_json.h"
#include "tests/cluster/etcd_server.h"
#include "tests/cluster/results.h"
#include "tests/cluster/scripted_http.h"
#include "tests/support/patience.h"

namespace sluice::cluster {
namespace {

using test::complaint_of;
using test::EtcdServer;
using test::eventually;
using test::must;
using test::ScriptedHttp;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Values = std::map<std::string, std::string>;

Revision put(Etcd& etcd, const std::string& key, const std::string& value) {
  return must(etcd.transact({.puts = {{key, value}}})).revision;
}

Values values_of(const std::vector<Entry>& entries) {
  Values values;
  for (const Entry& each : entries) values[each.key] = each.value.value();
  return values;
}

// Keeps a copy of the keys, by a watch.
class Mirror {
 public:
  struct Seen {
    Values values;
    int listings = 0;
    std::vector<std::size_t> change_counts;
    std::vector<std::optional<ErrorCode>> contacts;
  };

  Mirror(Etcd& etcd, Revision after, Values values = {})
      : seen_{std::move(values)}, thread_([this, &etcd, after](const std::stop_token& stop) {
          etcd.watch(after, watcher(), stop);
        }) {}

  Seen seen() const {
    const std::scoped_lock lock(mutex_);
    return seen_;
  }
  bool comes_to(const Values& values) const {
    return eventually([&] { return seen().values == values; });
  }
  bool has_contacts(std::size_t count) const {
    return eventually([&] { return seen().contacts.size() >= count; });
  }

 private:
  Etcd::Watcher watcher() {
    const auto on_listing = [this](const Listing& listing) {
      const std::scoped_lock lock(mutex_);
      seen_.values = values_of(listing.entries);
      ++seen_.listings;
    };
    const auto on_changes = [this](const std::vector<Entry>& changes) {
      const std::scoped_lock lock(mutex_);
      seen_.change_counts.push_back(changes.size());
      for (const Entry& each : changes) {
        seen_.values.erase(each.key);
        if (each.value) seen_.values[each.key] = *each.value;
      }
    };
    const auto on_contact = [this](const Result<>& contact) {
      const std::scoped_lock lock(mutex_);
      seen_.contacts.push_back(contact ? std::nullopt : std::optional(contact.error().code));
    };
    return {on_listing, on_changes, on_contact};
  }

  mutable std::mutex mutex_;
  Seen seen_;
  std::jthread thread_;
};

TEST(EtcdOptionsCheck, RefusesWhatIsUnsafeOrMalformedAndRepeatsNoSecret) {
  const auto complaint = [](const EtcdOptions& options) {
    return complaint_of(Etcd::make(options), ErrorCode::kInvalidArgument);
  };
  const std::string url = "http://localhost:1";
  EXPECT_TRUE(Etcd::make({"a-b_c.1", {url, "http://[::1]:1/", "https://etcd.invalid"}}));
  EXPECT_THAT(complaint({"a/b", {url}}), HasSubstr("cannot name a cluster"));
  EXPECT_THAT(complaint({"", {url}}), HasSubstr("cannot name a cluster"));
  EXPECT_THAT(complaint_of(Etcd::make({std::string(64, 'a'), {url}}), ErrorCode::kLimitExceeded),
              HasSubstr("1 to 63"));
  EXPECT_THAT(complaint({"a", {}}), HasSubstr("URLs"));
  EXPECT_THAT(complaint({"a", {"http://127.0.0.1.invalid:1"}}), HasSubstr("use https://"));
  for (const char* bad : {"https://u:secret@h", "https://h/?secret", "ftp://secret", "secret:1"}) {
    EXPECT_THAT(complaint({"a", {bad}}),
                AllOf(HasSubstr("a URL of etcd"), Not(HasSubstr("secret"))));
  }
  EXPECT_THAT(complaint({"a", {url}, {}, "user"}), HasSubstr("password"));
  EXPECT_THAT(complaint({"a", {url}, {.key = "k"}}), HasSubstr("certificate"));
  EXPECT_THAT(complaint({"a", {url}, {.authority = "/no/such"}}), HasSubstr("/no/such"));
}

TEST(EtcdCalls, SwapsOnlyWhatHasNotChangedAndKeepsClustersApart) {
  const EtcdServer server;
  const auto etcd = must(Etcd::make(server.options("c")));
  const auto other = must(Etcd::make(server.options("c0")));
  const std::string binary("\0\xff\n\"", 4);
  put(*other, "a", "theirs");

  const auto made = must(etcd->transact({{{"a", 0}}, {{"a", binary}, {"b/1", ""}, {"b0", "x"}}}));
  EXPECT_TRUE(made.succeeded);
  const auto lost = must(etcd->transact({{{"a", 0}, {"absent", 0}}, {{"a", "late"}}}));
  EXPECT_FALSE(lost.succeeded);
  EXPECT_EQ(values_of(lost.current), (Values{{"a", binary}}));
  EXPECT_EQ(lost.current.at(0).revision, made.revision);
  EXPECT_EQ(values_of(must(etcd->list("b/")).entries), (Values{{"b/1", ""}}));

  EXPECT_TRUE(must(etcd->transact({{{"a", made.revision}}, {}, {"a"}, {"b/"}})).succeeded);
  EXPECT_EQ(values_of(must(etcd->list("")).entries), (Values{{"b0", "x"}}));
  must(etcd->transact({.deleted_prefixes = {""}}));
  EXPECT_EQ(values_of(must(other->list("")).entries), (Values{{"a", "theirs"}}));

  Transaction many;
  for (int key = 0; key < 129; ++key) many.puts.push_back({std::to_string(key), ""});
  EXPECT_THAT(complaint_of(etcd->transact(many), ErrorCode::kLimitExceeded), HasSubstr("too many"));
}

TEST(EtcdCalls, ListsManyPagesAtOneRevisionWhileThreadsWrite) {
  const EtcdServer server;
  const auto etcd = must(Etcd::make(server.options()));
  for (int batch = 0; batch < 11; ++batch) {
    Transaction filling;
    for (int key = 0; key < 100; ++key) filling.puts.push_back({std::to_string(batch * 100 + key)});
    must(etcd->transact(filling));
  }
  must(etcd->transact({.puts = {{"!first", ""}, {"~last", ""}}}));
  std::vector<std::jthread> writers;
  writers.reserve(3);
  for (const char name : {'a', 'b', 'c'}) {
    writers.emplace_back([&, name](const std::stop_token& stop) {
      for (int round = 0; !stop.stop_requested(); ++round) {
        const std::string value = name + std::to_string(round);
        EXPECT_TRUE(etcd->transact({.puts = {{"!first", value}, {"~last", value}}}));
      }
    });
  }
  for (int round = 0; round < 3; ++round) {
    const Listing listing = must(etcd->list(""));
    ASSERT_EQ(listing.entries.size(), 1102U);
    EXPECT_EQ(listing.entries.front().value, listing.entries.back().value);
    EXPECT_LE(listing.entries.back().revision, listing.revision);
  }
}

TEST(EtcdCalls, GoesPastMembersThatAreDeadCutOffOrSilent) {
  const EtcdServer server;
  const test::ReservedPort dead;
  const ScriptedHttp cut_off({ScriptedHttp::reply(503, R"({"message":"etcdserver: no leader"})")});
  const auto etcd =
      must(Etcd::make({"test", {"http://" + dead.address(), cut_off.url(), server.url()}}));
  put(*etcd, "a", "1");
  put(*etcd, "b", "2");
  EXPECT_EQ(cut_off.requests(), 1);

  const ScriptedHttp silent({""});
  const auto reader = must(Etcd::make({"test", {silent.url(), server.url()}}));
  EXPECT_EQ(must(reader->list("")).entries.size(), 2U);
}

TEST(EtcdCalls, NeverSendsATransactionAgainThatMayHaveArrived) {
  const std::string done = ScriptedHttp::reply(200, R"({"header":{"revision":"5"}})");
  for (const std::string& doubt :
       {std::string(ScriptedHttp::kHangUp), std::string(), ScriptedHttp::reply(200, "{"),
        ScriptedHttp::reply(503, R"({"message":"etcdserver: request timed out"})")}) {
    const ScriptedHttp first({done, doubt, done});
    const ScriptedHttp second({done});
    const auto etcd = must(Etcd::make({"test", {first.url(), second.url()}}));
    put(*etcd, "a", "1");
    EXPECT_THAT(complaint_of(etcd->transact({.puts = {{"a", "2"}}}), ErrorCode::kUnavailable),
                HasSubstr("etcd"));
    EXPECT_EQ(first.requests(), 2);
    EXPECT_EQ(first.connections_with_requests(), 1);
    EXPECT_EQ(second.requests(), 0);
    put(*etcd, "a", "3");
    EXPECT_EQ(second.requests(), 1);
  }
}

TEST(EtcdCalls, EndsAtAStopOrAnEndlessReply) {
  const ScriptedHttp server({ScriptedHttp::reply(200, std::string((64 << 20) + 1, ' ')), ""});
  const auto etcd = must(Etcd::make({"test", {server.url()}}));
  EXPECT_THAT(complaint_of(etcd->list(""), ErrorCode::kUnavailable), HasSubstr("over 64 MiB"));
  const std::jthread caller([&](const std::stop_token& stop) {
    EXPECT_THAT(complaint_of(etcd->list("", stop), ErrorCode::kUnavailable), HasSubstr("stopped"));
  });
  EXPECT_TRUE(eventually([&] { return server.requests() == 2; }));
}

TEST(EtcdWatches, TellsOfWholeTransactionsAndSurvivesARestartAndAWipe) {
  EtcdServer server;
  const auto etcd = must(Etcd::make(server.options()));
  const Revision start = put(*etcd, "old", "1");
  must(etcd->transact({.puts = {{"a", "1"}, {"b", ""}}, .deleted_keys = {"old"}}));
  const Mirror mirror(*etcd, start, {{"old", "1"}});
  ASSERT_TRUE(mirror.comes_to({{"a", "1"}, {"b", ""}}));
  EXPECT_THAT(mirror.seen().change_counts, ElementsAre(3));
  EXPECT_EQ(mirror.seen().listings, 0);

  server.kill();
  ASSERT_TRUE(mirror.has_contacts(1));
  server.start();
  ASSERT_TRUE(mirror.has_contacts(2));
  put(*etcd, "a", "2");
  ASSERT_TRUE(mirror.comes_to({{"a", "2"}, {"b", ""}}));

  server.kill();
  ASSERT_TRUE(mirror.has_contacts(3));
  server.wipe();
  server.start();
  ASSERT_TRUE(mirror.has_contacts(5));
  put(*etcd, "new", "1");
  EXPECT_TRUE(mirror.comes_to({{"new", "1"}}));
  EXPECT_THAT(mirror.seen().contacts,
              ElementsAre(ErrorCode::kUnavailable, std::nullopt, ErrorCode::kUnavailable,
                          ErrorCode::kDamaged, std::nullopt));
}

TEST(EtcdWatches, MissesNoDeletionThatWasCompacted) {
  const EtcdServer server;
  const auto etcd = must(Etcd::make(server.options()));
  const Revision start = put(*etcd, "a", "1");
  const Revision deleted = must(etcd->transact({.deleted_keys = {"a"}})).revision;
  server.post("/v3/kv/compaction",
              R"({"physical":true,"revision":)" + std::to_string(deleted) + '}');
  const Mirror mirror(*etcd, start, {{"a", "1"}});
  EXPECT_TRUE(mirror.comes_to({}));
  EXPECT_THAT(mirror.seen().contacts, ElementsAre());
}

TEST(EtcdWatches, ReplacesAConnectionThatIsSilentWhileEtcdChanges) {
  const auto page = [](const std::string& rest) {
    return ScriptedHttp::reply(200, R"({"header":{"revision":"9"})" + rest + '}');
  };
  const std::string created =
      "HTTP/1.1 200 OK\r\n\r\n"
      R"({"result":{"header":{"revision":"5"},"created":true}})"
      "\n";
  // The key is /sluice/test/a.
  const ScriptedHttp server(
      {page(""), created, page(""), page(""),
       page(R"(,"kvs":[{"key":"L3NsdWljZS90ZXN0L2E=","mod_revision":"9"}])")});
  const auto etcd = must(Etcd::make({"test", {server.url()}}));
  EXPECT_TRUE(Mirror(*etcd, 5).comes_to({{"a", ""}}));
}

TEST(EtcdWatches, LeavesAMemberThatIsFrozen) {
  const EtcdServer frozen;
  const EtcdServer sound;
  put(*must(Etcd::make(sound.options())), "from", "sound");
  const auto etcd = must(Etcd::make({"test", {frozen.url(), sound.url()}}));
  put(*must(Etcd::make(frozen.options())), "from", "frozen");
  const Mirror mirror(*etcd, 0);
  ASSERT_TRUE(eventually([&] { return !mirror.seen().values.empty(); }));
  frozen.signal(SIGSTOP);
  EXPECT_TRUE(mirror.comes_to({{"from", "sound"}}));
}

TEST(EtcdAccess, NeedsCertificatesFromTheRightAuthorities) {
  test::CertificateAuthority ours;
  test::CertificateAuthority theirs;
  const EtcdServer server(ours.issue("/CN=etcd"));
  const auto list_with = [&](const TlsFiles& tls) {
    return must(Etcd::make({"test", {server.url()}, tls}))->list("");
  };
  const TlsFiles good = ours.issue("/CN=a");
  const TlsFiles bad = theirs.issue("/CN=a");
  EXPECT_TRUE(list_with(good));
  EXPECT_THAT(complaint_of(list_with({good.certificate, good.key, bad.authority}),
                           ErrorCode::kPermissionDenied),
              HasSubstr("give the authority"));
  EXPECT_THAT(complaint_of(list_with({good.certificate, bad.key, good.authority}),
                           ErrorCode::kInvalidArgument),
              HasSubstr("PEM"));
  // etcd's alert may be overtaken by its reset of the connection.
  for (const TlsFiles& refused : {TlsFiles{bad.certificate, bad.key, good.authority},
                                  TlsFiles{.authority = good.authority}}) {
    EXPECT_TRUE(eventually(
        [&] { return list_with(refused).error().message.contains("give a client certificate"); }));
  }
}

TEST(EtcdAccess, UsesAPasswordAndRenewsItsToken) {
  test::CertificateAuthority authority;
  const TlsFiles nameless = authority.issue("/O=test");
  EtcdServer server(nameless);
  const std::string password = R"(a "secret"\)";
  const auto connect = [&](const TlsFiles& tls, const std::string& user, const std::string& word,
                           const std::string& cluster = "test") {
    return must(Etcd::make({cluster, {server.url()}, tls, user, word}));
  };
  const auto etcd = connect(nameless, "node", password);
  const Revision start = put(*etcd, "a", "before it was needed");

  server.post("/v3/auth/user/add", R"({"name":"root","password":"root"})");
  server.post("/v3/auth/user/grant", R"({"user":"root","role":"root"})");
  server.post("/v3/auth/user/add", R"({"name":"node","password":"a \"secret\"\\"})");
  server.post("/v3/auth/role/add", R"({"name":"node"})");
  // From /sluice/test/ to /sluice/test0.
  server.post("/v3/auth/role/grant", R"({"name":"node","perm":{"permType":"READWRITE",
      "key":"L3NsdWljZS90ZXN0Lw==","range_end":"L3NsdWljZS90ZXN0MA=="}})");
  server.post("/v3/auth/user/grant", R"({"user":"node","role":"node"})");
  server.post("/v3/auth/enable", "{}");

  const Mirror mirror(*etcd, start);
  put(*etcd, "a", "with a token");
  EXPECT_TRUE(mirror.comes_to({{"a", "with a token"}}));
  const auto complaint = [](const std::shared_ptr<Etcd>& refused) {
    return complaint_of(refused->list(""), ErrorCode::kPermissionDenied);
  };
  EXPECT_THAT(complaint(connect(nameless, "node", "no secret")),
              AllOf(HasSubstr("invalid user ID or password"), Not(HasSubstr("secret"))));
  EXPECT_THAT(complaint(connect(nameless, "", "")), HasSubstr("give a user and a password"));
  EXPECT_THAT(complaint(connect(nameless, "node", password, "other")), HasSubstr("the prefix"));
  EXPECT_THAT(complaint(connect(authority.issue("/CN=node"), "node", password)),
              HasSubstr("common name"));

  // A new password ends the user's tokens.
  const std::string session =
      server.post("/v3/auth/authenticate", R"({"name":"root","password":"root"})");
  server.post("/v3/auth/user/changepw", R"({"name":"node","password":"a \"secret\"\\"})",
              EtcdJson::parse_token(session).value());
  put(*etcd, "a", "with another");
  EXPECT_TRUE(mirror.comes_to({{"a", "with another"}}));
}

}  // namespace
}  // namespace sluice::cluster
