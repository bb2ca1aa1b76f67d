#include "engine/c/handles.h"

namespace sluice::c {
namespace {

static_assert(SLUICE_DURABILITY_WRITTEN == static_cast<int>(Durability::kWritten) &&
              SLUICE_COMPRESSION_LZ4 == static_cast<int>(Compression::kLz4) &&
              SLUICE_COMPRESSION_ZSTD == static_cast<int>(Compression::kZstd));

StreamConfig config_of(const sluice_stream_config& given) {
  check_flags(given.flags, SLUICE_STREAM_COMPACT | SLUICE_STREAM_NO_REGROUP, "config");
  StreamConfig config;
  config.compact = (given.flags & SLUICE_STREAM_COMPACT) != 0;
  config.regroup = (given.flags & SLUICE_STREAM_NO_REGROUP) == 0;
  config.durability = enum_of(given.durability, Durability::kWritten, "durability");
  config.compression = enum_of(given.compression, Compression::kZstd, "compression");
  config.binding_keys = strings_of(given.binding_keys, given.binding_key_count, "binding_keys");
  set_unless_zero(config.partitions, given.partitions);
  set_unless_zero(config.segment_bytes, given.segment_bytes);
  set_unless_zero(config.max_record_bytes, given.max_record_bytes);
  if (given.max_age_ns != 0) config.max_age = std::chrono::nanoseconds(given.max_age_ns);
  if (given.max_bytes != 0) config.max_bytes = given.max_bytes;
  config.first_offset = given.first_offset;
  config.archive = view_of(given.archive, "archive");
  if (given.local_max_bytes != 0) config.local_max_bytes = given.local_max_bytes;
  if (given.local_max_age_ns != 0)
    config.local_max_age = std::chrono::nanoseconds(given.local_max_age_ns);
  if (given.archive_delay_ns != 0)
    config.archive_delay = std::chrono::nanoseconds(given.archive_delay_ns);
  set_or_none(config.tombstone_grace, given.tombstone_grace_ns, "tombstone_grace_ns");
  for (const sluice_metadata& entry : span_of(given.metadata, given.metadata_count, "metadata")) {
    const std::string name(view_of(entry.name, "a metadata name"));
    if (!config.metadata.emplace(name, view_of(entry.value, "a metadata value")).second) {
      refuse("metadata", "has one name twice");
    }
  }
  return config;
}

OpenOptions open_options_of(std::uint32_t flags) {
  check_flags(flags,
              SLUICE_OPEN_READ_ONLY | SLUICE_OPEN_HOLD_UPKEEP | SLUICE_OPEN_BRIEFLY |
                  SLUICE_OPEN_GUEST_ADMINISTER | SLUICE_OPEN_GUEST_ALL | SLUICE_OPEN_SCRUB,
              "the call");
  OpenOptions options{.read_only = (flags & SLUICE_OPEN_READ_ONLY) != 0,
                      .hold_upkeep = (flags & SLUICE_OPEN_HOLD_UPKEEP) != 0,
                      .briefly = (flags & SLUICE_OPEN_BRIEFLY) != 0,
                      .scrub = (flags & SLUICE_OPEN_SCRUB) != 0};
  if ((flags & SLUICE_OPEN_GUEST_ADMINISTER) != 0) options.guest = GuestRights::kAdminister;
  if ((flags & SLUICE_OPEN_GUEST_ALL) != 0) options.guest = GuestRights::kAll;
  return options;
}

struct OwnedConfig : sluice_stream_config {
  explicit OwnedConfig(StreamConfig the_config)
      : sluice_stream_config(), config(std::move(the_config)) {
    for (const std::string& key : config.binding_keys) keys.push_back(bytes_of(key));
    for (const auto& [name, value] : config.metadata) {
      entries.push_back({bytes_of(name), bytes_of(value)});
    }
    if (config.compact) flags |= SLUICE_STREAM_COMPACT;
    if (!config.regroup) flags |= SLUICE_STREAM_NO_REGROUP;
    partitions = config.partitions;
    durability = static_cast<std::uint32_t>(config.durability);
    compression = static_cast<std::uint32_t>(config.compression);
    binding_keys = keys.data();
    binding_key_count = keys.size();
    segment_bytes = config.segment_bytes;
    max_record_bytes = config.max_record_bytes;
    max_age_ns = config.max_age ? config.max_age->count() : 0;
    max_bytes = config.max_bytes.value_or(0);
    tombstone_grace_ns = config.tombstone_grace.count();
    if (tombstone_grace_ns == 0) tombstone_grace_ns = SLUICE_NONE;
    metadata = entries.data();
    metadata_count = entries.size();
    first_offset = config.first_offset;
    archive = bytes_of(config.archive);
    local_max_bytes = config.local_max_bytes.value_or(0);
    local_max_age_ns = config.local_max_age ? config.local_max_age->count() : 0;
    archive_delay_ns = config.archive_delay.count();
  }
  const StreamConfig config;
  std::vector<sluice_bytes> keys;
  std::vector<sluice_metadata> entries;
};

// Fields that are later than the caller's struct stay as the stream has them.
StreamConfig altered_config(const Stream& stream, const sluice_stream_config* given) {
  const OwnedConfig current(stream.config());
  return config_of(
      read_struct<sluice_stream_config>(&required(given, "config"), "config", current));
}

struct OwnedStreamInfo : sluice_stream_info {
  explicit OwnedStreamInfo(const Stream& stream)
      : sluice_stream_info(),
        settings(stream.config()),
        info(value_of(stream.info())),
        marks(to_c(info.producers)),
        texts(stream.notices()),
        lines(pointers_to(texts)),
        path(stream.path()) {
    for (const PartitionInfo& part : info.partitions) {
      parts.push_back(
          {part.first_offset, part.next_offset, part.records, part.bytes, part.segments});
      placements.push_back({part.local_bytes, part.archived_bytes, part.archived_offset});
    }
    id = stream.id();
    config = &settings;
    partitions = parts.data();
    partition_count = parts.size();
    producers = marks.data();
    producer_count = marks.size();
    notices = lines.data();
    notice_count = lines.size();
    directory = path.c_str();
    is_guest = stream.is_guest() ? 1 : 0;
    tiers = placements.data();
  }
  const OwnedConfig settings;
  const StreamInfo info;
  const std::vector<sluice_producer_mark> marks;
  const std::vector<std::string> texts;
  const std::vector<const char*> lines;
  const std::string path;
  std::vector<sluice_partition_info> parts;
  std::vector<sluice_partition_tiers> placements;
};

}  // namespace

extern "C" {

sluice_error* sluice_stream_create(const sluice_engine* engine, const char* directory,
                                   const sluice_stream_config* config, sluice_stream** stream) {
  return guarded_new(stream, [&] {
    Stream created = value_of(engine_of(engine).create(text_of(directory, "directory"),
                                                       config_of(read_struct(config, "config"))));
    return std::make_unique<sluice_stream>(engine_of(engine), std::move(created));
  });
}

sluice_error* sluice_stream_open(const sluice_engine* engine, const char* directory, uint32_t flags,
                                 sluice_stream** stream) {
  return sluice_stream_open_with(engine, directory, flags, nullptr, stream);
}

sluice_error* sluice_stream_open_or_create(const sluice_engine* engine, const char* directory,
                                           const sluice_stream_config* config,
                                           sluice_stream** stream) {
  const sluice_stream_config defaults{.struct_size = sizeof defaults};
  return sluice_stream_open_with(engine, directory, 0, config ? config : &defaults, stream);
}

sluice_error* sluice_stream_open_with(const sluice_engine* engine, const char* directory,
                                      uint32_t flags, const sluice_stream_config* if_missing,
                                      sluice_stream** stream) {
  return guarded_new(stream, [&] {
    OpenOptions options = open_options_of(flags);
    if (if_missing) options.create_if_missing = config_of(read_struct(if_missing, "config"));
    Stream opened = value_of(engine_of(engine).open(text_of(directory, "directory"), options));
    return std::make_unique<sluice_stream>(engine_of(engine), std::move(opened));
  });
}

sluice_error* sluice_stream_remove(const sluice_engine* engine, const char* directory) {
  return guarded([&] { value_of(engine_of(engine).remove(text_of(directory, "directory"))); });
}

sluice_error* sluice_stream_close(sluice_stream* stream) {
  return guarded([&] { value_of(stream_of(stream).close()); });
}

void sluice_stream_free(sluice_stream* stream) { delete stream; }

sluice_error* sluice_stream_describe(const sluice_stream* stream, sluice_stream_info** info) {
  return guarded_new(info, [&] { return std::make_unique<OwnedStreamInfo>(stream_of(stream)); });
}

void sluice_stream_info_free(sluice_stream_info* info) {
  delete static_cast<OwnedStreamInfo*>(info);
}

sluice_error* sluice_stream_offsets(const sluice_stream* stream, uint32_t partition,
                                    uint64_t* first, uint64_t* next) {
  return guarded([&] {
    const OffsetRange range = value_of(stream_of(stream).offsets(partition));
    required(first, "first") = range.first;
    required(next, "next") = range.next;
  });
}

sluice_error* sluice_stream_route(const sluice_stream* stream, const char* key, size_t key_size,
                                  uint32_t* partition) {
  return guarded([&] {
    required(partition, "partition") =
        value_of(stream_of(stream).route(view_of({key, key_size}, "key")));
  });
}

sluice_error* sluice_stream_would_remove(const sluice_stream* stream,
                                         const sluice_stream_config* config, uint64_t* records) {
  return guarded([&] {
    required(records, "records") =
        value_of(stream_of(stream).would_remove(altered_config(stream_of(stream), config)));
  });
}

sluice_error* sluice_stream_alter(sluice_stream* stream, const sluice_stream_config* config) {
  return guarded(
      [&] { value_of(stream_of(stream).alter(altered_config(stream_of(stream), config))); });
}

sluice_error* sluice_stream_alter_if(sluice_stream* stream, const sluice_stream_config* config,
                                     const sluice_stream_config* expected) {
  return guarded([&] {
    const Stream& open = stream_of(stream);
    value_of(open.alter(altered_config(open, config), altered_config(open, expected)));
  });
}

sluice_error* sluice_stream_trim(sluice_stream* stream, uint32_t partition,
                                 uint64_t before_offset) {
  return guarded([&] { value_of(stream_of(stream).trim(partition, before_offset)); });
}

sluice_error* sluice_stream_apply_retention(sluice_stream* stream) {
  return guarded([&] { value_of(stream_of(stream).apply_retention()); });
}

sluice_error* sluice_stream_compact(sluice_stream* stream, uint64_t* dropped) {
  return sluice_stream_compact_with(stream, nullptr, nullptr, dropped);
}

}  // extern "C"
}  // namespace sluice::c
