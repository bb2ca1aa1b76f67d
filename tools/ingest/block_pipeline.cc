#include "ingest/block_pipeline.h"

#include <sched.h>

#include <algorithm>
#include <utility>

#include "common/batch_size.h"

namespace sluice::cli {
namespace {

// With more, reading the input on one thread is the limit.
constexpr std::size_t kMaxThreads = 16;
constexpr std::size_t kMaxBytesInBlocks = std::size_t{48} << 20;
constexpr std::uint64_t kMinBackoffBytes = std::uint64_t{64} << 10;
constexpr std::uint64_t kMaxBackoffBytes = std::uint64_t{64} << 20;

std::size_t thread_count() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return kMaxThreads;
  return std::min<std::size_t>(CPU_COUNT(&allowed), kMaxThreads);
}

}  // namespace

BlockPipeline::BlockPipeline(const Stream& stream, BatchWriter& writer,
                             const IngestOptions& options, RecordAppender& appender)
    : stream_(stream),
      writer_(writer),
      options_(options),
      appender_(appender),
      max_batch_bytes_(batch_bytes_for(stream.config(), 2 * writer.batch_target_bytes())),
      aimed_batch_bytes_(std::min(writer.batch_target_bytes(), max_batch_bytes_ / 8 * 7)),
      // One waits for a thread, and one for its turn to be appended.
      max_blocks_(std::min(thread_count() + 2, kMaxBytesInBlocks / writer.batch_target_bytes())) {}

Outcome<> BlockPipeline::run(InputBuffer& input,
                             const std::function<void(const Block::Taken&)>& on_taken) {
  if (!pool_) {
    pool_.emplace(std::min(thread_count(), max_blocks_), [this] {
      return std::make_unique<BlockParser>(stream_, writer_.producer(), options_, max_batch_bytes_);
    });
  }
  position_ = appender_.records();
  if (options_.prefix_check) token_ = options_.prefix_check->last_token();
  std::size_t good_blocks = 0;
  for (bool has_more = true;;) {
    while (has_more && pool_->size() < max_blocks_) {
      std::unique_ptr<Block> block = read_block(input, good_blocks == 0 && pool_->size() == 0);
      has_more = block && block->is_full_size;
      if (block) pool_->push(std::move(block));
    }
    if (pool_->size() == 0) break;
    std::unique_ptr<Block> block = pool_->pop_or_help();
    if (!block) continue;
    if (!appender_.may_follow(*block)) block->taken = {};
    learn_from(block->taken);
    // The first has the batch that the writer had begun, even if it has added nothing.
    const Outcome<> appended =
        block->taken.records > 0 || good_blocks == 0 ? appender_.take_block(*block) : Outcome<>();
    on_taken(block->taken);
    if (!appended || !block->is_all_taken()) {
      give_back(input, block->text().substr(block->taken.text_bytes));
      SLUICE_TRY(appended);
      break;
    }
    ++good_blocks;
    spare_blocks_.push_back(std::move(block));
  }
  // Where bad lines are frequent, most of the work would be thrown away.
  backoff_bytes_ = std::clamp(good_blocks >= max_blocks_ ? 0 : 2 * backoff_bytes_, kMinBackoffBytes,
                              kMaxBackoffBytes);
  retry_at_byte_ = input.consumed_bytes() + backoff_bytes_;
  return {};
}

void BlockPipeline::learn_from(const Block::Taken& taken) {
  if (taken.batch_bytes == 0) return;
  text_per_batch_byte_ =
      std::min(1.0, static_cast<double>(taken.text_bytes) / static_cast<double>(taken.batch_bytes));
}

std::unique_ptr<Block> BlockPipeline::read_block(InputBuffer& input, bool is_first) {
  if (spare_blocks_.empty()) spare_blocks_.push_back(std::make_unique<Block>());
  Block& block = *spare_blocks_.back();
  const std::size_t begun_bytes =
      is_first ? std::min(writer_.batch().size_bytes(), aimed_batch_bytes_) : 0;
  const std::size_t wanted_bytes =
      std::max(kMinBackoffBytes,
               static_cast<std::size_t>(static_cast<double>(aimed_batch_bytes_ - begun_bytes) *
                                        text_per_batch_byte_));
  block.storage.resize(std::max(block.storage.size(), wanted_bytes + InputBuffer::kPaddingBytes));
  is_reading_ = true;
  const InputBuffer::Ahead ahead = input.take_ahead({block.storage.data(), wanted_bytes});
  is_reading_ = false;
  block.is_full_size = ahead.is_full;
  block.text_bytes = ahead.text.rfind('\n') + 1;  // 0 if there is none.
  input.put_back(ahead.text.substr(block.text_bytes));
  if (block.text_bytes == 0) return nullptr;

  block.batch.clear();
  if (is_first) std::swap(block.batch, writer_.batch());
  block.id_before = is_first ? appender_.last_id() : std::nullopt;
  if (options_.prefix_check) add_tokens(block);
  std::unique_ptr<Block> taken = std::move(spare_blocks_.back());
  spare_blocks_.pop_back();
  return taken;
}

// Each token follows from the one before, so this much is done in order.
void BlockPipeline::add_tokens(Block& block) {
  block.position_before = position_;
  block.tokens.clear();
  for (std::string_view rest = block.text(); !rest.empty();) {
    const InputBuffer::Line line = InputBuffer::first_line(rest, rest.size());
    rest.remove_prefix(line.size_bytes);
    if (line.text.empty()) continue;
    token_ = PrefixCheck::token_after(token_, ++position_, line.text);
    block.tokens.push_back(token_);
  }
}

void BlockPipeline::give_back(InputBuffer& input, std::string_view untaken_text) {
  std::string text(untaken_text);
  for (std::unique_ptr<Block>& block : pool_->take_back()) {
    text += block->text();
    spare_blocks_.push_back(std::move(block));
  }
  input.put_back(text);
}

}  // namespace sluice::cli
