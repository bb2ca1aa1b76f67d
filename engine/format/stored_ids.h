// The publishing ids that a run stored, with their offsets. They tell a resend from an id that was
// passed over.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/format/producer_table.h"

namespace sluice::engine {

// Consecutive ids at consecutive offsets. Where records share an id, it has the first one's offset.
struct IdSpan {
  std::uint64_t first_id = 0;
  std::uint64_t first_offset = 0;
  std::uint64_t count = 1;
  // So many ids just below `first_id` are known never to have been stored.
  std::uint64_t skipped = 0;
  // So many records follow the last one, and share its id.
  std::uint64_t sharers = 0;

  std::uint64_t lowest_known_id() const { return first_id - skipped; }
  std::uint64_t end_offset() const { return first_offset + count + sharers; }
  std::uint64_t last_id() const { return first_id + (count - 1); }
};

// One producer's part of a run.
struct IdList {
  // Each span comes after the last, by id and by offset. `its_token` is that of its last id.
  void add(const IdSpan& span, std::uint64_t its_token);

  std::vector<IdSpan> spans;
  std::uint64_t token = 0;
};

using RunIds = std::map<std::string, IdList, std::less<>>;

// The payload of a run's chunk of ids. No list is empty.
void encode_run_ids(const RunIds& ids, std::uint64_t run_first_offset, std::string& to);
// False if the payload is malformed.
bool parse_run_ids(std::string_view payload, std::uint64_t run_first_offset, RunIds& into);
// Appends the list of marks that the payload implies, for the index.
void append_marks_of_ids(std::string_view payload, std::string& to);

}  // namespace sluice::engine
