#include "engine/write/condition_checker.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <utility>

#include "engine/format/record_format.h"

namespace sluice::engine {
namespace {

// Beyond those of the first share.
constexpr std::size_t kKeysInOneSearch = 256;

Error conflict_error(const PartitionLog& log, const BatchData::Condition& condition,
                     Conflict conflict) {
  const auto said = [](std::optional<std::uint64_t> offset) {
    return offset ? "its last record at offset " + std::to_string(*offset) : "no record";
  };
  const std::string place =
      "partition " + std::to_string(log.partition()) + " of " + log.stream()->layout.directory();
  const std::string finding =
      condition.key
          ? "the key '" + condition.key->substr(0, limits::kMaxNameBytes) + "' has " +
                said(conflict.actual_offset) + " in " + place + ", and was expected to have " +
                said(condition.offset)
          : "the next offset of " + place + " is " + std::to_string(*conflict.actual_offset) +
                ", and was expected to be " + std::to_string(*condition.offset);
  Error error = fail(ErrorCode::kConflict, finding + "; read what is new, and try again").error();
  error.conflict = conflict;
  return error;
}

}  // namespace

void ConditionChecker::catch_up() {
  first_offset_ = log_.first_offset();
  if (const std::uint64_t removals = log_.removals();
      std::exchange(removals_, removals) != removals)
    forget_keys();
}

void ConditionChecker::forget_keys() {
  table_.reset();
  forget_answers();
}

void ConditionChecker::forget_answers() {
  answers_.clear();
  ++generation_;
}

bool ConditionChecker::knows(std::string_view key) const {
  return table_ && (table_->from_offset() <= first_offset_ || table_->find(hash_key_(key)) ||
                    answers_.contains(key));
}

bool ConditionChecker::can_check(const Share& share) const {
  return std::ranges::all_of(share.append->batch().conditions(), [&](const auto& condition) {
    return !condition.key || knows(*condition.key);
  });
}

Result<std::optional<std::uint64_t>> ConditionChecker::last_offset_of(std::string_view key) {
  std::optional<std::uint64_t> offset = table_->find(hash_key_(key));
  if (!offset && table_->from_offset() > first_offset_) {
    const auto answer = answers_.find(key);
    if (!answer->second) return std::move(answers_.extract(answer).mapped());
    offset = *answer->second;
  }
  return offset >= first_offset_ ? offset : std::nullopt;
}

std::optional<Error> ConditionChecker::check(const Share& share, std::uint64_t next_offset) {
  const std::span<const BatchData::Condition> conditions = share.append->batch().conditions();
  for (std::size_t number = 0; number < conditions.size(); ++number) {
    const BatchData::Condition& condition = conditions[number];
    const auto actual = condition.key ? last_offset_of(*condition.key) : next_offset;
    if (!actual) return actual.error();
    if (*actual != condition.offset) return conflict_error(log_, condition, {number, *actual});
  }
  return std::nullopt;
}

void ConditionChecker::note(const BatchData& batch, std::uint32_t record, std::uint64_t offset) {
  const std::optional<std::string_view> key = StoredRecord(&batch.stored(record).front()).key();
  if (!key) return;
  const std::uint64_t from_offset = table_->from_offset();
  table_->note(hash_key_(*key), offset);
  if (table_->from_offset() != from_offset) forget_answers();
}

std::optional<KeySearch> ConditionChecker::begin_search(const std::deque<Share>& waiting,
                                                        std::uint64_t next_offset,
                                                        std::uint64_t confirmed_offset) {
  if (is_searching_) return std::nullopt;
  if (!table_) table_.emplace(budget_, next_offset);
  // A search sees only what is confirmed.
  if (can_check(waiting.front()) || confirmed_offset < table_->from_offset()) return std::nullopt;
  answers_.clear();
  KeySearch search{.hash_key = hash_key_, .generation = generation_};
  if (!table_->has_forgotten()) search.older_from_offset = table_->from_offset();
  for (const Share& share : waiting | std::views::take(kKeysInOneSearch)) {
    if (search.answers.size() >= kKeysInOneSearch) break;
    for (const BatchData::Condition& condition : share.append->batch().conditions()) {
      if (condition.key && !knows(*condition.key)) search.answers[*condition.key];
    }
  }
  is_searching_ = true;
  return search;
}

void ConditionChecker::end_search(KeySearch search) {
  is_searching_ = false;
  if (search.generation != generation_) return;
  answers_ = std::move(search.answers);
  if (!search.older_from_offset) return;
  std::ignore = without_exceptions([&] {
    table_->extend_back(search.older, *search.older_from_offset);
    return Result<>();
  });
}

}  // namespace sluice::engine
