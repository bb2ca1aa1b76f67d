#include "ingest/record_rules.h"

namespace sluice::cli {

RecordRules::RecordRules(const Stream& stream, const IngestOptions& options)
    : stream_(stream),
      config_(stream.config()),
      options_(options),
      has_prefix_check_(options.prefix_check.has_value()),
      id_token_(options.id_field && config_.partitions > 1
                    ? PrefixCheck::token_with_id(options.fields.key.value_or(""))
                    : 0),
      // The promise is about a JSON body, and a pattern finds its fields elsewhere.
      tagged_fields_(options.pattern ? std::span<const std::string>() : options.fields.tags) {}

std::optional<std::string> RecordRules::key_fault(const Attributes& attributes) const {
  const bool bound = !config_.binding_keys.empty();
  if (attributes.key) {
    if (!bound) return std::nullopt;
    const auto partition = stream_.route(*attributes.key);
    return partition ? std::nullopt : std::optional(partition.error().message);
  }
  if (bound) return "it has no key, which a stream with binding keys needs (see --key)";
  if (config_.compact) return "it has no key, which a compacted stream needs (see --key)";
  if (options_.tombstones) return "it has no key, which a tombstone needs (see --key)";
  return std::nullopt;
}

Record RecordRules::make_record(std::string_view body, const Attributes& attributes,
                                std::uint64_t position, std::uint64_t token,
                                std::uint64_t lines_after_head) {
  Record record{.body = attributes.body.value_or(body),
                .key = attributes.key,
                .time = attributes.time,
                .publishing_id = attributes.id,
                .token = id_token_,
                .encoding = attributes.encoding,
                .tombstone = options_.tombstones || attributes.tombstone,
                .tagged_fields = tagged_fields_.without(attributes.unpromised)};
  if (!has_prefix_check_) return record;
  record.publishing_id = position;
  record.token = token;
  // Chosen here, because a later run has to know which mark speaks for this record.
  if (!record.key) {
    record.partition = static_cast<std::uint32_t>(
        (options_.first_turn + position - lines_after_head - 1) % config_.partitions);
  }
  return record;
}

}  // namespace sluice::cli
