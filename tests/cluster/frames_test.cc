#include "engine/cluster/net/frames.h"

#include <gtest/gtest.h>

#include <array>
#include <string>
#include <vector>

#include "engine/cluster/net/notice_limiter.h"
#include "io/support/bytes.h"

namespace sluice::cluster {
namespace {

void feed(FrameParser& parser, std::string_view bytes) {
  const std::span<char> space = parser.space();
  parser.filled(bytes.copy(space.data(), space.size()));
}

TEST(PeerFrames, ComeOutAsTheyWentInHoweverTheyAreCut) {
  std::vector<Packet> sent = {{}, {std::string(Packet::kMaxHeadBytes, 'h')}};
  for (const std::size_t body_bytes : {0, 1, 2048, 2049, 200'000}) {
    std::string body(body_bytes, '\0');
    for (std::size_t at = 0; at < body_bytes; ++at) body[at] = static_cast<char>(at % 251);
    sent.push_back({std::to_string(body_bytes), std::make_shared<std::string>(std::move(body))});
    sent.push_back({"between"});
  }
  for (const std::size_t step_bytes : {7, 4096, 1 << 20}) {
    FrameQueue queue;
    for (const Packet& packet : sent) queue.push(packet);
    FrameParser parser;
    parser.allow_bodies();
    std::vector<Packet> received;
    for (std::array<iovec, 3> pieces{}; queue.size_bytes() > 0;) {
      const iovec first = queue.gather(pieces).front();
      const std::size_t bytes = std::min({first.iov_len, step_bytes, parser.space().size()});
      feed(parser, {static_cast<char*>(first.iov_base), bytes});
      queue.pop(bytes);
      while (auto packet = parser.next().value()) received.push_back(*packet);
    }
    EXPECT_FALSE(parser.is_within_frame());
    ASSERT_EQ(received.size(), sent.size());
    for (std::size_t at = 0; at < sent.size(); ++at) {
      EXPECT_EQ(received[at].head, sent[at].head);
      ASSERT_EQ(received[at].body == nullptr, sent[at].body == nullptr);
      EXPECT_TRUE(!sent[at].body || *received[at].body == *sent[at].body);
    }
  }
}

TEST(PeerFrames, NoFlippedBitOfAPrefixOrHeadGivesAPacket) {
  const std::string frame = std::string(io::bytes_of(FramePrefix::of("head", 4))) + "headbody";
  for (std::size_t bit = 0; bit < (frame.size() - 4) * 8; ++bit) {
    std::string damaged = frame + std::string(100'000, '\0');
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << bit % 8));
    FrameParser parser;
    parser.allow_bodies();
    feed(parser, damaged);
    EXPECT_FALSE(parser.next().has_value()) << bit;
  }
}

TEST(PeerFrames, ABodyTakesMemoryOnlyAsItComes) {
  FrameParser parser;
  parser.allow_bodies();
  feed(parser, io::bytes_of(FramePrefix::of("", Packet::kMaxBodyBytes)));
  EXPECT_FALSE(parser.next().value());
  EXPECT_LE(parser.space().size(), 2U << 20);
}

TEST(PeerNotices, EachPassesOnceAMinuteAndOnlySoMany) {
  NoticeLimiter limiter;
  const auto now = std::chrono::steady_clock::now();
  std::size_t admitted = 0;
  for (int line = 0; line < 200; ++line) {
    const bool passes = limiter.admits(std::to_string(line / 2), now);
    EXPECT_FALSE(passes && line % 2 == 1);
    admitted += passes ? 1 : 0;
  }
  EXPECT_EQ(admitted, NoticeLimiter::kMaxLines);
  EXPECT_TRUE(limiter.admits("0", now + std::chrono::minutes(1)));
}

}  // namespace
}  // namespace sluice::cluster
