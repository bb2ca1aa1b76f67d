// The numbers of the RabbitMQ Stream protocol.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sluice::server::rabbit_stream {

// Before each frame, and not counted in its size.
inline constexpr std::size_t kFrameSizeBytes = 4;
// Set in the key of a reply.
inline constexpr std::uint16_t kReplyBit = 0x8000;

enum class Key : std::uint16_t {
  kDeclarePublisher = 1,
  kPublish = 2,
  kPublishConfirm = 3,
  kPublishError = 4,
  kQueryPublisherSequence = 5,
  kDeletePublisher = 6,
  kSubscribe = 7,
  kDeliver = 8,
  kCredit = 9,
  kStoreOffset = 10,
  kQueryOffset = 11,
  kUnsubscribe = 12,
  kCreate = 13,
  kDelete = 14,
  kMetadata = 15,
  kMetadataUpdate = 16,
  kPeerProperties = 17,
  kSaslHandshake = 18,
  kSaslAuthenticate = 19,
  kTune = 20,
  kOpen = 21,
  kClose = 22,
  kHeartbeat = 23,
  kRoute = 24,
  kPartitions = 25,
  kConsumerUpdate = 26,
  kExchangeCommandVersions = 27,
  kStreamStats = 28,
  kCreateSuperStream = 29,
  kDeleteSuperStream = 30,
  kResolveOffsetSpec = 31,

  kCreditReply = kCredit | kReplyBit,
  kTuneReply = kTune | kReplyBit,
  kCloseReply = kClose | kReplyBit,
  kConsumerUpdateReply = kConsumerUpdate | kReplyBit,
};

enum class Code : std::uint16_t {
  kOk = 1,
  kNoSuchStream = 2,
  kSubscriptionIdInUse = 3,
  kNoSuchSubscription = 4,
  kStreamExists = 5,
  kStreamNotAvailable = 6,
  kUnsupportedMechanism = 7,
  kAuthenticationFailed = 8,
  kSaslError = 9,
  kVirtualHostRefused = 12,
  kUnknownFrame = 13,
  kFrameTooLarge = 14,
  kInternalError = 15,
  kAccessRefused = 16,
  kPreconditionFailed = 17,
  kNoSuchPublisher = 18,
  kNoStoredOffset = 19,
  kMechanismMayNotChange = 20,
  kUserMayNotChange = 21,
};

// Where a subscription starts.
struct OffsetSpec {
  enum class Type : std::uint16_t {
    kAsSubscribed = 0,  // Only in the reply to ConsumerUpdate.
    kFirst = 1,
    kLast = 2,
    kNext = 3,
    kOffset = 4,
    kTimestamp = 5,
  };
  Type type = Type::kAsSubscribed;
  std::uint64_t offset = 0;
  std::int64_t timestamp_ms = 0;
};

}  // namespace sluice::server::rabbit_stream
