#include "engine/cluster/net/links.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <list>

#include "io/support/bytes.h"
#include "sluice/limits.h"
#include "tests/cluster/linked_nodes.h"
#include "tests/cluster/results.h"

namespace sluice::cluster {
namespace {

using test::CertificateAuthority;
using test::complaint_of;
using test::must;
using testing::HasSubstr;

void introduce(LinkedNode& a, LinkedNode& b) {
  b.know({{"a", a.as_peer()}, {"b", b.as_peer()}});
  a.know({{"a", a.as_peer()}, {"b", b.as_peer()}});
}

std::shared_ptr<const std::string> patterned_body(std::size_t size_bytes) {
  std::string body = "a period that divides no size of a buffer";
  while (body.size() < size_bytes) body += body;
  body.resize(size_bytes);
  return std::make_shared<std::string>(std::move(body));
}

void expect_all_in_order_both_ways(LinkedNode& a, LinkedNode& b) {
  introduce(a, b);
  ASSERT_TRUE(a.comes_to("+b") && b.comes_to("+a"));
  std::vector<Packet> sent;
  sent.reserve(2000);
  for (std::size_t number = 0; number < 2000; ++number) {
    sent.push_back(
        {std::to_string(number), number % 3 == 0 ? nullptr : patterned_body(number * 3)});
  }
  sent[1000].body = patterned_body(20'000'003);
  for (LinkedNode* const from : {&a, &b}) {
    from->on_loop([&](Links& links) {
      for (const Packet& packet : sent) links.send(from == &a ? "b" : "a", packet);
      links.send("nobody", {"dropped"});
    });
  }
  const auto are_equal = [](const Packet& one, const Packet& other) {
    return one.head == other.head &&
           (one.body ? other.body && *one.body == *other.body : !other.body);
  };
  for (const LinkedNode* const to : {&a, &b}) {
    ASSERT_TRUE(to->receives(sent.size()));
    EXPECT_TRUE(std::ranges::equal(to->packets(), sent, are_equal));
    EXPECT_GT(to->traffic(), 0);
    EXPECT_EQ(to->notices(), "");
  }
}

TEST(PeerLinks, CarryPacketsInOrderOverPlainTcp) {
  LinkedNode a("a");
  LinkedNode b("b");
  expect_all_in_order_both_ways(a, b);
}

TEST(PeerLinks, CarryPacketsInOrderOverTls) {
  CertificateAuthority authority;
  LinkedNode a("a", authority.issue("/CN=a", "DNS:host.invalid"));
  LinkedNode b("b", authority.issue("/O=test", "DNS:b"));
  expect_all_in_order_both_ways(a, b);
}

TEST(PeerLinks, RefuseASetupThatIsUnsafeOrCannotWork) {
  CertificateAuthority authority;
  const test::ReservedPort port;
  const auto complaint = [](const Links::Setup& setup,
                            ErrorCode code = ErrorCode::kInvalidArgument) {
    return complaint_of(Links::make(setup, {}), code);
  };
  EXPECT_THAT(complaint({"c", "a b", port.address()}), HasSubstr("cannot name a node"));
  for (const char* bad : {"", "localhost", ":1", "localhost:0", "localhost:65536", "::1:1"}) {
    EXPECT_THAT(complaint({"c", "a", bad}), HasSubstr("is not HOST:PORT")) << bad;
  }
  EXPECT_THAT(complaint({"c", "a", "host.invalid:1", port.address()}), HasSubstr("need TLS"));
  EXPECT_THAT(complaint({"c", "a", port.address(), "host.invalid:1"}), HasSubstr("need TLS"));

  const TlsFiles own = authority.issue("/CN=a");
  const TlsFiles other = authority.issue("/CN=A", "DNS:*");
  EXPECT_THAT(complaint({"c", "a", port.address(), "", other}), HasSubstr("does not name"));
  EXPECT_THAT(complaint({"c", "a", port.address(), "", TlsFiles{own.certificate, own.key}}),
              HasSubstr("an authority"));
  EXPECT_THAT(complaint({"c", "a", port.address(), "",
                         TlsFiles{own.certificate, other.key, own.authority}}),
              HasSubstr("as the key"));
  const auto first = must(Links::make({"c", "a", port.address()}, {}));
  EXPECT_THAT(complaint({"c", "b", port.address()}, ErrorCode::kInUse), HasSubstr(port.address()));
}

TEST(PeerLinks, DialAgainUntilTheIncarnationsAgree) {
  LinkedNode a("a");
  LinkedNode b("b");
  b.know({});
  a.know({{"b", {"localhost:" + std::to_string(b.port().number()), 1}}});
  ASSERT_TRUE(a.notes("it refuses: b knows of no node a") && b.notes("b knows of no node a"));
  b.know({{"a", a.as_peer(2)}});
  ASSERT_TRUE(b.notes("a is another incarnation than b knows"));
  b.know({{"a", a.as_peer()}}, 2);
  ASSERT_TRUE(a.notes("b is another incarnation than a knows"));
  EXPECT_EQ(a.history() + b.history(), "");

  b.know({{"a", a.as_peer()}});
  ASSERT_TRUE(a.comes_to("+b") && b.comes_to("+a"));
  LinkedNode successor("b");
  successor.know({{"a", a.as_peer()}}, 3);
  a.know({{"b", successor.as_peer(3)}});
  EXPECT_TRUE(a.comes_to("+b-b+b") && b.comes_to("+a-a") && successor.comes_to("+a"));
}

TEST(PeerLinks, TellNoIncarnationToWhomTheyRefuse) {
  LinkedNode a("a");
  LinkedNode b("b");
  b.know({{"a", a.as_peer(2)}}, 3);
  RawPeer stranger(b);
  stranger.greet("a", "b");
  const Hello answer = Hello::decode(stranger.await_closing().substr(sizeof(FramePrefix))).value();
  EXPECT_THAT(answer.refusal, HasSubstr("another incarnation"));
  EXPECT_EQ(answer.from_incarnation, 0);
  EXPECT_EQ(answer.to_incarnation, 0);
}

TEST(PeerLinks, RefuseAnotherClusterAnotherNodeAndAnUnsafeAddress) {
  LinkedNode a("a");
  LinkedNode b("b", {}, "other");
  LinkedNode c("c");
  const test::ReservedPort dead;
  b.know({{"a", a.as_peer()}});
  c.know({{"a", a.as_peer()}});
  a.know({{"b", b.as_peer()},
          {"d", c.as_peer()},
          {"e", {"host.invalid:1", 1}},
          {"f", {dead.address(), 1}}});
  EXPECT_TRUE(a.notes("a is of the cluster test, and b of other"));
  EXPECT_TRUE(a.notes("the address of d leads to c"));
  EXPECT_TRUE(a.notes("host.invalid:1 is not on loopback"));
  EXPECT_TRUE(a.notes("node f at " + dead.address() + ": Connection refused"));
  EXPECT_EQ(a.history() + b.history() + c.history(), "");
}

TEST(PeerLinks, RefuseCertificatesOfOtherAuthoritiesAndOtherNodes) {
  CertificateAuthority ours;
  CertificateAuthority theirs;
  const TlsFiles of_m = ours.issue("/CN=m");
  const auto foreign = [&](const std::string& subject) {
    TlsFiles files = theirs.issue(subject);
    files.authority = of_m.authority;
    return files;
  };
  LinkedNode m("m", of_m);
  LinkedNode foreign_dialler("a", foreign("/CN=a"));
  LinkedNode plain_dialler("b");
  LinkedNode foreign_listener("x", foreign("/CN=x"));
  LinkedNode plain_listener("y");
  LinkedNode misplaced("w", ours.issue("/CN=w"));
  const std::vector others = {&foreign_dialler, &plain_dialler, &foreign_listener, &plain_listener,
                              &misplaced};
  m.know({{"a", foreign_dialler.as_peer()},
          {"b", plain_dialler.as_peer()},
          {"x", foreign_listener.as_peer()},
          {"y", plain_listener.as_peer()},
          {"z", misplaced.as_peer()}});
  for (LinkedNode* const other : others) other->know({{"m", m.as_peer()}});
  misplaced.know({});

  EXPECT_TRUE(m.notes("from 127.0.0.1: its certificate is refused"));
  EXPECT_TRUE(m.notes(foreign_listener.port().address() + ": its certificate is refused"));
  EXPECT_TRUE(m.notes("its certificate does not name the node z"));
  EXPECT_TRUE(plain_dialler.notes("use TLS on all nodes or none"));
  EXPECT_TRUE(plain_listener.notes("only one of the two uses TLS"));

  RawPeer impostor(m, must(load_peer_tls(ours.issue("/CN=b"), "b")));
  impostor.greet("a", "m");
  impostor.await_closing();
  EXPECT_TRUE(m.notes("the certificate does not name the node a"));
  EXPECT_EQ(m.history(), "");
}

TEST(PeerLinks, ABadFrameClosesItsConnectionAndNoOther) {
  LinkedNode a("a");
  LinkedNode z("z");
  z.know({{"a", a.as_peer()}, {"b", a.as_peer()}});
  a.know({{"z", z.as_peer()}});
  ASSERT_TRUE(z.comes_to("+a"));
  const auto frame = [](FramePrefix prefix, const std::string& head) {
    return std::string(io::bytes_of(prefix)) + head;
  };
  const auto expect_closed = [&](bool greets, const std::string& bytes, const char* notice) {
    RawPeer peer(z);
    if (greets) peer.greet("b", "z");
    peer.send_bytes(bytes);
    peer.await_closing();
    EXPECT_TRUE(z.notes(notice)) << notice;
  };
  const auto sound = [&](const std::string& head) {
    return frame(FramePrefix::of(head, FramePrefix::kNoBody), head);
  };
  const std::string magic(Hello::kMagic);
  expect_closed(false, sound("hello"), "it is not a Sluice node\n");
  expect_closed(false, sound(magic + std::string("\2\0\0\0", 4)), "version 2");
  expect_closed(false, sound(magic), "cut short");
  expect_closed(false, frame(FramePrefix::of("", 1), ""), "only one of the two uses TLS");
  expect_closed(true, frame({Packet::kMaxHeadBytes + 1}, ""), "its head is too long");
  expect_closed(true, frame(FramePrefix::of("", Packet::kMaxBodyBytes + 1), ""),
                "body is too long");
  expect_closed(true, frame(FramePrefix::of("x", 0), "y"), "checksum");
  expect_closed(true, sound("bad") + sound("never seen"), "a bad message");

  a.send("z", {"still here"});
  ASSERT_TRUE(z.receives(1));
  EXPECT_EQ(z.packets().front().head, "still here");
  EXPECT_EQ(z.history(), "+a+b-b+b-b+b-b+b-b");
}

TEST(PeerLinks, ANewConnectionReplacesTheOldAndSilenceEndsIt) {
  LinkedNode b("b");
  b.know({{"a", b.as_peer()}});
  RawPeer stranger(b);
  RawPeer old(b);
  old.greet("a", "b");
  ASSERT_TRUE(b.comes_to("+a"));
  RawPeer fresh(b);
  fresh.greet("a", "b");
  old.await_closing();
  EXPECT_TRUE(b.comes_to("+a-a+a"));
  fresh.await_closing();
  stranger.await_closing();
  EXPECT_TRUE(b.comes_to("+a-a+a-a") && b.notes("silent") && b.notes("does not answer in time"));
}

TEST(PeerLinks, StrangersCannotKeepAPeerOut) {
  LinkedNode a("a");
  LinkedNode b("b");
  b.know({});
  std::list<RawPeer> strangers;
  while (strangers.size() <= 2 * limits::kMaxClusterNodes) strangers.emplace_back(b);
  EXPECT_TRUE(b.notes("too many wait"));
  introduce(a, b);
  EXPECT_TRUE(b.comes_to("+a"));
}

TEST(PeerLinks, AQueuePastItsLimitClosesTheConnectionButNotWithinTheCall) {
  LinkedNode a("a");
  LinkedNode b("b");
  introduce(a, b);
  ASSERT_TRUE(a.comes_to("+b"));
  a.on_loop([&](Links& links) {
    const auto body = patterned_body(1 << 20);
    for (int count = 0; count < 513; ++count) links.send("b", {"", body});
    EXPECT_EQ(a.history(), "+b");
  });
  EXPECT_TRUE(a.notes("over 512 MiB") && a.comes_to("+b-b+b"));
}

TEST(PeerLinks, RunWhatIsPostedBeforeAStopInOrderAndNothingAfter) {
  const test::ReservedPort port;
  const auto links = must(Links::make({"c", "a", port.address()}, {}));
  std::array<int, 3> counts{};
  std::jthread loop([&] { links->run(); });
  {
    std::list<std::jthread> posters;
    for (int& count : counts) {
      posters.emplace_back([&] {
        for (int number = 0; number < 1000; ++number) {
          links->post([&count, number] { EXPECT_EQ(count++, number); });
        }
      });
    }
  }
  links->post([&] { links->post_after(std::chrono::hours(1), [] { ADD_FAILURE(); }); });
  links->stop();
  links->post([] { ADD_FAILURE(); });
  loop.join();
  EXPECT_THAT(counts, testing::Each(1000));
}

}  // namespace
}  // namespace sluice::cluster
