#include "engine/format/stored_ids.h"

#include "io/varint.h"

namespace sluice::engine {

void IdList::add(const IdSpan& span, std::uint64_t its_token) {
  token = its_token;
  if (!spans.empty() && spans.back().last_id() + 1 == span.first_id &&
      spans.back().first_offset + spans.back().count == span.first_offset) {
    spans.back().count += span.count;
    spans.back().sharers = span.sharers;
  } else {
    spans.push_back(span);
  }
}

void encode_run_ids(const RunIds& ids, std::uint64_t run_first_offset, std::string& to) {
  std::string spans;
  for (const auto& [name, list] : ids) {
    spans.clear();
    std::uint64_t next_id = 0;
    std::uint64_t next_offset = run_first_offset;
    for (const IdSpan& span : list.spans) {
      io::append_varint(spans, span.lowest_known_id() - next_id);
      io::append_varint(spans, span.skipped);
      io::append_varint(spans, span.first_offset - next_offset);
      io::append_varint(spans, span.count - 1);
      io::append_varint(spans, span.sharers);
      next_id = span.first_id + span.count;
      next_offset = span.first_offset + span.count;
    }
    encode_mark(name, {list.spans.back().last_id(), list.token}, to);
    io::append_counted<std::uint32_t>(to, spans);
  }
}

bool parse_run_ids(std::string_view payload, std::uint64_t run_first_offset, RunIds& into) {
  for (io::ByteReader reader(payload); !reader.empty();) {
    const std::optional<NamedMark> head = take_mark(reader);
    io::ByteReader spans(reader.take_counted<std::uint32_t>());
    if (!reader.ok() || spans.empty()) return false;
    IdList& list = into[std::string(head->name)];
    list.token = head->mark.token;
    std::uint64_t next_id = 0;
    std::uint64_t next_offset = run_first_offset;
    while (!spans.empty()) {
      IdSpan& span = list.spans.emplace_back();
      const std::uint64_t lowest_known_id = next_id + io::take_varint(spans);
      span.skipped = io::take_varint(spans);
      span.first_id = lowest_known_id + span.skipped;
      span.first_offset = next_offset + io::take_varint(spans);
      span.count = io::take_varint(spans) + 1;
      span.sharers = io::take_varint(spans);
      next_id = span.first_id + span.count;
      next_offset = span.first_offset + span.count;
    }
    if (!spans.ok() || list.spans.back().last_id() != head->mark.publishing_id) return false;
  }
  return true;
}

void append_marks_of_ids(std::string_view payload, std::string& to) {
  io::ByteReader reader(payload);
  while (const std::optional<NamedMark> head = take_mark(reader)) {
    encode_mark(head->name, head->mark, to);
    reader.take_counted<std::uint32_t>();
  }
}

}  // namespace sluice::engine
