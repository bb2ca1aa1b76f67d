#include "ingest/prefix_check.h"

#include <xxhash.h>

#include <algorithm>
#include <array>

#include "common/text.h"

namespace sluice::cli {

PrefixCheck::PrefixCheck(std::vector<ProducerMark> marks, std::uint32_t partitions,
                         std::string_view routing)
    : marks_(std::move(marks)),
      last_stored_(partitions),
      last_token_(XXH3_64bits(routing.data(), routing.size())) {
  std::ranges::sort(marks_, {}, &ProducerMark::publishing_id);
  for (const ProducerMark& mark : marks_) last_stored_[mark.partition] = mark.publishing_id;
}

std::uint64_t PrefixCheck::token_with_id(std::string_view routing) {
  return routing.empty() ? 0 : XXH3_64bits(routing.data(), routing.size()) << 1;
}

// The marks speak for records that were routed so, so this formula cannot change.
std::uint32_t PrefixCheck::first_turn(std::string_view producer) {
  return static_cast<std::uint32_t>(XXH3_64bits(producer.data(), producer.size()));
}

// Tokens are stored, so this formula cannot change.
std::uint64_t PrefixCheck::token_after(std::uint64_t token, std::uint64_t position,
                                       std::string_view body) {
  // Chained in a second step, since XXH3 is slow to take a new seed for a long input.
  const std::array<std::uint64_t, 3> link{token, position, XXH3_64bits(body.data(), body.size())};
  return XXH3_64bits(link.data(), sizeof link) | 1;
}

std::uint64_t PrefixCheck::token_for(std::uint64_t position, const Piece& piece) const {
  std::string_view rest = piece.row.value_or(piece.text);
  std::uint64_t token = last_token_;
  for (std::uint64_t at = position + 1 - piece.positions; at < position; ++at) {
    const std::size_t line_bytes = rest.find('\n');
    token = token_after(token, at, rest.substr(0, line_bytes));
    rest.remove_prefix(line_bytes + 1);
  }
  return token_after(token, position, rest);
}

bool PrefixCheck::has_mark_at(std::uint64_t position) const {
  return std::ranges::binary_search(marks_, position, {}, &ProducerMark::publishing_id);
}

Outcome<> PrefixCheck::accept(std::uint64_t position, std::uint64_t token) {
  last_token_ = token;
  for (; !passed() && marks_[next_mark_].publishing_id <= position; ++next_mark_) {
    const ProducerMark& mark = marks_[next_mark_];
    if (mark.publishing_id != position ||
        (mark.token != token && mark.token != ProducerMark::kLostToken)) {
      return refuse(
          fmt::format("it differs at or before record {}, or is now checked or keyed differently",
                      mark.publishing_id));
    }
  }
  return {};
}

Outcome<> PrefixCheck::finish(std::uint64_t records) {
  if (passed()) return {};
  was_too_short_ |= !has_refused_;
  return refuse(fmt::format("it has {}, and the last one stored was number {}",
                            counted(records, "record"), marks_.back().publishing_id));
}

std::unexpected<Failure> PrefixCheck::refuse(std::string_view cause) {
  has_refused_ = true;
  return fail(
      "the input does not begin with what producer '{}' already stored: {}; give it the same "
      "input from its start, use a new --producer name for a new input (with --each-file, for "
      "files "
      "that grow or rotate), and append mended records without --producer",
      marks_.front().name, cause);
}

}  // namespace sluice::cli
