#include "cli/field_transform.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/console.h"
#include "common/text.h"

namespace sluice::cli {

FieldTransform::FieldTransform(const std::optional<std::string>& key_field,
                               const std::vector<std::string>& tag_fields, Tombstones tombstones)
    : tagged_fields_(tag_fields), tombstones_(tombstones) {
  if (key_field) key_.emplace(Fields{.key = key_field}, std::nullopt, false);
  if (!tag_fields.empty()) tags_.emplace(Fields{.tags = tag_fields}, std::nullopt, false);
}

Result<bool> FieldTransform::operator()(const RecordView& record, Draft& draft) {
  const bool is_json = parser_.parse(record.body());
  if (key_) set_key(record, is_json, draft);
  if (drops_old_tags_) draft.tags.clear();
  if (tags_ && is_json) add_tags(draft);
  left_without_tags_ += drops_old_tags_ && draft.tags.empty() ? 1 : 0;
  if (faults_.empty()) return true;
  return std::unexpected(Error{ErrorCode::kInvalidArgument, faults_.front()});
}

void FieldTransform::set_key(const RecordView& record, bool is_json, Draft& draft) {
  if (record.tombstone() && tombstones_ == Tombstones::kKeepTheirKey) return;
  if (record.tombstone() &&
      (!is_json || parser_.find(key_field().path).type == JsonValue::Type::kMissing)) {
    faults_.push_back(fmt::format(
        "it is a tombstone without the field of {}, so what it deletes would live on; to go "
        "without deletions, give --where 'NOT @tombstone' in a copy to a new stream{}",
        key_field().flag(),
        tombstones_ == Tombstones::kDeleteByTheField ? " that is not compacted" : ""));
    return;
  }
  if (is_json) {
    const Attributes& attributes = key_->extract(parser_, faults_);
    key_->count(attributes);
    draft.record.key = attributes.key;
  } else {
    faults_.push_back("--key needs JSON, and its body is " + parser_.fault());
  }
  if (!faults_.empty()) {
    faults_.front() +=
        "; leave such records out with a filter, in a copy to a new stream if this one has stored "
        "any";
  }
}

// In front, since the first tag is the one that the destination filters fastest by.
void FieldTransform::add_tags(Draft& draft) {
  const Attributes& attributes = tags_->extract(parser_, faults_);
  const std::span<const std::string_view> added = attributes.tags;
  draft.record.tagged_fields = tagged_fields_.without(attributes.unpromised);
  std::erase_if(draft.tags,
                [&](std::string_view tag) { return std::ranges::count(added, tag) > 0; });
  draft.tags.insert(draft.tags.begin(), added.begin(), added.end());
}

void FieldTransform::warn_of_missing_fields() const {
  if (left_without_tags_ > 0) {
    warn(fmt::format(
        "--retag: {} had no such field, and got no tag, so a reader that filters by tag misses {}",
        counted(left_without_tags_, "record"), left_without_tags_ == 1 ? "it" : "them"));
  }
  if (!key_) return;
  if (const std::uint64_t missing = key_field().records_without; missing > 0) {
    warn(fmt::format("{}: {} had no such field, and got no key", key_field().flag(),
                     counted(missing, "record")));
  }
}

}  // namespace sluice::cli
