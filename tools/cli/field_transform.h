#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ingest/input/field_extractor.h"
#include "sluice/copier.h"

namespace sluice::cli {

// The Transform of `copy`: gives each record the key and the tags that fields of its body hold.
class FieldTransform {
 public:
  // What becomes of a tombstone. Under its old key, it could delete an unrelated record.
  enum class Tombstones {
    kKeepTheirKey,      // The source's keys come from the same field.
    kDeleteByTheField,  // One without it stops the copy, since its key would live on.
    kLogByTheField      // Likewise, but the destination is a plain log, so a filter is a way out.
  };

  FieldTransform(const std::optional<std::string>& key_field,
                 const std::vector<std::string>& tag_fields, Tombstones tombstones);

  void drop_old_tags() { drops_old_tags_ = true; }

  Result<bool> operator()(const RecordView& record, Draft& draft);

  void warn_of_missing_fields() const;

 private:
  void set_key(const RecordView& record, bool is_json, Draft& draft);
  void add_tags(Draft& draft);
  const FieldExtractor::Field& key_field() const { return key_->fields().front(); }

  JsonParser parser_;
  std::optional<FieldExtractor> key_;
  std::optional<FieldExtractor> tags_;
  TaggedFields tagged_fields_;
  Tombstones tombstones_;
  bool drops_old_tags_ = false;
  std::uint64_t left_without_tags_ = 0;
  std::vector<std::string> faults_;
};

}  // namespace sluice::cli
