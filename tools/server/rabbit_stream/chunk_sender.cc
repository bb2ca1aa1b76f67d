#include "server/rabbit_stream/chunk_sender.h"

#include <algorithm>

#include "server/rabbit_stream/frame.h"

namespace sluice::server::rabbit_stream {
namespace {

// Unless it has only one message.
constexpr std::size_t kMaxChunkBytes = std::size_t{128} << 10;
// A turn starts no further chunk once it has made this much.
constexpr std::size_t kTurnBytes = std::size_t{32} << 10;

}  // namespace

void ChunkSender::add_credit(std::uint16_t credit) {
  credit_ += credit;
  wake();
}

void ChunkSender::send_some() {
  if (!connection_.has_room()) {
    wait_for_room();
  } else if (holds_records()) {
    send_encoded();
  } else if (const std::span<const RecordView> records = fetch_records(); !records.empty()) {
    encode_some(records);
  }
}

void ChunkSender::discard_held() {
  encoded_.clear();
  encoded_.shrink_to_fit();
  encoded_sent_bytes_ = 0;
}

void ChunkSender::wait_for_room() {
  waiting_for_room_ = true;
  connection_.when_room([this, weak = weak_from_this()] {
    if (const auto alive = weak.lock()) {
      waiting_for_room_ = false;
      wake();
    }
  });
}

void ChunkSender::encode_some(std::span<const RecordView> records) {
  std::span<const RecordView> rest = records;
  bool go_on = true;
  for (std::size_t made_bytes = 0; go_on && made_bytes < kTurnBytes && !rest.empty();) {
    const bool has_credit = credit_ > 0;
    if (!has_credit && rest.front().body().size() > kTurnBytes) break;
    std::string& out = has_credit ? connection_.output() : encoded_;
    if (has_credit) --credit_;
    const std::size_t bytes_before = out.size();
    go_on = encode_chunk(
        rest, out, std::min(has_credit ? kMaxChunkBytes : kTurnBytes, setup_.max_frame_bytes));
    made_bytes += out.size() - bytes_before;
  }
  pass_records(records.size() - rest.size());
}

bool ChunkSender::encode_chunk(std::span<const RecordView>& records, std::string& out,
                               std::size_t max_bytes) {
  const RecordView& first = records.front();
  const auto time = std::chrono::floor<std::chrono::milliseconds>(first.append_time());
  const std::uint64_t newest_offset = partition().use().newest_offset;
  const bool is_compacted = partition().stream->config.compact;
  ChunkFrame chunk(
      out, {.subscription = setup_.id,
            .committed_offset = setup_.deliver_v2 ? std::optional(newest_offset) : std::nullopt,
            .first_offset = first.offset(),
            .timestamp_ms = time.time_since_epoch().count()});

  for (std::uint64_t offset = first.offset();
       !records.empty() && records.front().offset() == offset; ++offset) {
    const RecordView& record = records.front();
    stored_.assign_record(record.body(), record.encoding(), record.headers());
    if (is_compacted || record.tombstone()) {
      stored_.add_key_news({record.key(), record.tombstone(), has_missed_deletions()});
    }
    if (!chunk.add(max_bytes, [&] { stored_.append_message(out, setup_.dialect); })) return false;
    note_client_is_told();
    records = records.subspan(1);
  }
  return true;
}

void ChunkSender::send_encoded() {
  FieldReader frames(std::string_view(encoded_).substr(encoded_sent_bytes_));
  for (; credit_ > 0 && !frames.empty(); --credit_) frames.take_counted<std::uint32_t>();
  const std::size_t end = encoded_.size() - frames.rest().size();
  connection_.output().append(encoded_, encoded_sent_bytes_, end - encoded_sent_bytes_);
  encoded_sent_bytes_ = end;
  if (frames.empty()) discard_held();
}

}  // namespace sluice::server::rabbit_stream
