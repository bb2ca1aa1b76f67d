#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/format/run_sink.h"
#include "engine/maintain/id_feed.h"
#include "engine/partition/partition_log.h"
#include "index/segment_index.h"
#include "sluice/record.h"

namespace sluice::engine {

// Writes the segment that will take the place of one or more sealed ones, in full runs, under a
// temporary name. Unless it is swapped in, nothing is left of it. A partition has one at a time.
class SegmentBuilder {
 public:
  // A truncation gives the table of producers as of its cut.
  static Result<std::unique_ptr<SegmentBuilder>> start(PartitionLog& log, std::uint64_t base_offset,
                                                       Codec codec,
                                                       std::optional<ProducerTable> producers = {});
  // Its files have other names, so it may run beside a rewrite's.
  static Result<std::unique_ptr<SegmentBuilder>> start_mending(PartitionLog& log,
                                                               std::uint64_t base_offset);
  SegmentBuilder(const SegmentBuilder&) = delete;
  SegmentBuilder& operator=(const SegmentBuilder&) = delete;
  ~SegmentBuilder();

  // These three in offset order. A run never spans epochs, since positions depend on where each
  // began.
  Result<> begin_epoch(std::uint64_t offset, std::uint32_t epoch);
  Result<> add(const RecordView& record, const std::optional<RecordId>& id);
  Result<> add_id_alone(const RecordId& id);

  // In place of those three: whole runs, which begin at or after the end of those before. False if
  // they are not intact.
  Result<bool> add_runs(std::span<const RunContent> runs);

  // A run waits to be written until the next is made, unless these write it before that. A confirm
  // has to wait for all that the device has been given, so small pieces with pauses cost it least.
  bool has_unwritten_bytes() const { return !unwritten_.empty(); }
  // Returns how much it wrote.
  Result<std::size_t> write_some(std::size_t max_bytes);

  // A tag does not show where a field's name ends if the name has a colon itself.
  void look_for_tagged(const filter::FieldSet& fields) {
    for (const std::string& field : fields.names()) fields_seen_.add(field);
  }

  // A read by tag takes a request for each run, so those with tags are made larger.
  void make_runs_for_archive();

  std::uint64_t base_offset() const { return header_.base_offset; }
  std::int64_t clock_skew_ns() const { return header_.clock_skew_ns; }
  std::int64_t append_time_ns() const { return append_time_ns_; }  // Of its last record.
  std::uint64_t size_bytes() const { return index_->end().position + staged_.size(); }

  // Replaces the segments from the base offset up to `end_offset`, atomically for readers and
  // across a crash. False if retention has taken the first of them meanwhile.
  Result<bool> swap_in(std::uint64_t end_offset, const Dropped& dropped);
  // Likewise replaces all from the base offset on, and begins an epoch. The partition's worker is
  // paused, and nothing else trims it.
  Result<> cut_in(std::uint64_t end_offset);

  // Removes what builders leave if their process dies.
  static Result<> remove_leftovers(const SegmentContext& context);

 private:
  struct Staged {
    std::size_t position;
    std::size_t size_bytes;
    std::uint32_t offset_delta;
    filter::TagHash first_tag;
  };

  struct FileNames {
    std::string_view log;
    std::string_view index;
  };
  static constexpr FileNames kRewriting{Layout::kRewrittenLog, Layout::kRewrittenIndex};
  static constexpr FileNames kMending{Layout::kMendedLog, Layout::kMendedIndex};

  SegmentBuilder(PartitionLog& log, Codec codec, FileNames names)
      : log_(log), context_(*log.context()), stream_(*log.stream()), codec_(codec), names_(names) {}

  static Result<> remove_files(const SegmentContext& context, FileNames names);
  Result<> open_files();
  Packing next_packing() const;
  Result<> reserve_buffer(std::size_t size_bytes);
  Result<> add_to_index(const index::Page& run);
  Result<> prepare_header(std::uint64_t base_offset, std::optional<ProducerTable> producers);
  Result<> take_marks_of_sealed(const Snapshot& snapshot);
  Result<> make_room(std::uint64_t offset);
  void note_id(const RecordId& id);
  Result<> write_runs_up_to(std::uint64_t end_offset);
  filter::FieldSet find_tagged_fields();
  Result<> write_run(std::uint32_t offset_count);
  Result<> write_rest();
  Result<> finish_files(std::uint64_t end_offset);
  Result<> rename_files(const SegmentName& name);

  PartitionLog& log_;
  const SegmentContext& context_;
  StreamContext& stream_;
  const Codec codec_;
  const FileNames names_;
  SegmentHeader header_;
  ProducerTable producers_;
  std::shared_ptr<io::File> file_;
  std::shared_ptr<io::File> index_file_;
  std::shared_ptr<index::SegmentIndex> index_;

  Tail tail_;
  std::uint32_t epoch_ = 0;
  std::int64_t append_time_ns_ = index::kEarliestNs;
  std::string staged_;
  std::vector<Staged> records_;
  RunIds ids_;
  std::size_t lone_ids_ = 0;
  std::uint64_t last_id_end_offset_ = 0;
  std::size_t most_tags_ = 0;
  std::optional<std::size_t> archived_run_bytes_;  // Before compression.
  filter::FieldSet fields_seen_;
  TagBuffer tags_;
  RunEncoder encoder_;
  std::unique_ptr<io::Buffer> buffer_;
  std::string_view unwritten_;  // In `buffer_`.
  std::uint64_t unwritten_position_ = 0;
};

}  // namespace sluice::engine
