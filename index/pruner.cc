#include "index/pruner.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace sluice::index {
namespace {

using Mask = std::vector<std::uint8_t>;

void keep_only(std::span<std::uint8_t> wanted, const Mask& possible) {
  for (std::size_t number = 0; number < wanted.size(); ++number) wanted[number] &= possible[number];
}

void add_to(std::span<std::uint8_t> possible, const Mask& more) {
  for (std::size_t number = 0; number < possible.size(); ++number) possible[number] |= more[number];
}

}  // namespace

Pruner::Pruner(const filter::Predicate& predicate) : root_(compile(predicate)) {
  std::ranges::sort(key_terms_);
}

Pruner::Node Pruner::compile(const filter::Predicate& predicate) {
  Node node{.kind = predicate.kind,
            .bounds = {.field = predicate.field,
                       .low = predicate.low,
                       .high = predicate.high,
                       .first = predicate.first,
                       .last = predicate.last}};
  for (const filter::Predicate& operand : predicate.operands) {
    if (node.kind == Kind::kAny || !operand.is_always_true()) {
      node.operands.push_back(compile(operand));
    }
  }
  for (const std::string& value : predicate.values) {
    node.hashes.push_back(filter::hash_tag(value));
    node.terms.push_back(node.kind == Kind::kKey ? key_term(value) : tag_term(node.hashes.back()));
  }
  if (node.kind == Kind::kTombstone) node.terms = {kTombstoneTerm};
  std::ranges::sort(node.terms);
  if (node.kind == Kind::kKey || node.kind == Kind::kTombstone) {
    key_terms_.insert(key_terms_.end(), node.terms.begin(), node.terms.end());
  }
  return node;
}

bool Pruner::admits(std::uint64_t first_offset, const Summary& summary) const {
  return admits(root_, first_offset, summary);
}

// Lost records could have had any time.
bool Pruner::admits(const Node& node, std::uint64_t first_offset, const Summary& summary) {
  const auto holds = [&](const Node& operand) { return admits(operand, first_offset, summary); };
  const filter::Predicate& bounds = node.bounds;
  switch (node.kind) {
    case Kind::kAll:
      return std::ranges::all_of(node.operands, holds);
    case Kind::kAny:
      return std::ranges::any_of(node.operands, holds);
    case Kind::kOffset:
      return bounds.first < summary.end.offset && bounds.last >= first_offset;
    case Kind::kTimeNs:
      return summary.has_loss() ||
             (bounds.first <= summary.max_time_ns && bounds.last >= summary.min_time_ns);
    case Kind::kAppendTimeNs:
      return summary.has_loss() || bounds.first <= summary.append_time_ns;
    default:
      return true;
  }
}

void Pruner::narrow(const StoredPage& page, const ReadPostings& postings,
                    std::span<std::uint8_t> wanted) {
  kinds_used_ |= narrow(
      root_, {page.start.offset, page.summary, page.tagged_fields, postings, nullptr}, wanted);
}

void Pruner::narrow(const Page& page, const ReadPostings& postings,
                    std::span<std::uint8_t> wanted) {
  if (is_idle()) return;
  const ReadPostings own = [&](std::span<const Term> terms, std::vector<Posting>& into) {
    std::ranges::copy_if(page.postings(), std::back_inserter(into), [&](Posting each) {
      return std::ranges::binary_search(terms, each.term);
    });
    return true;
  };
  kinds_used_ |= narrow(root_,
                        {page.start().offset, page.summary(), page.tagged_fields(),
                         page.has_postings() ? own : postings, &page},
                        wanted);
}

unsigned Pruner::narrow(const Node& node, const Evidence& page, std::span<std::uint8_t> wanted) {
  bool answered = true;
  switch (node.kind) {
    case Kind::kAll: {
      unsigned kinds = 0;
      for (const Node& operand : node.operands) {
        if (next_wanted(wanted, 0) < wanted.size()) kinds |= narrow(operand, page, wanted);
      }
      return kinds;
    }
    case Kind::kAny:
      return narrow_by_any(node, page, wanted);
    case Kind::kFieldTag:
      if (!page.tagged_fields.contains(node.bounds.field)) return 0;
      [[fallthrough]];
    case Kind::kTag:
      if (page.entries) {
        narrow_by_filters(node, *page.entries, wanted);
      } else {
        answered = narrow_by_postings(node, page, wanted);
      }
      break;
    case Kind::kKey:
    case Kind::kTombstone:
      answered = narrow_by_postings(node, page, wanted);
      break;
    case Kind::kHeaderRange:
      answered = page.entries != nullptr && narrow_by_ranges(node, *page.entries, wanted);
      break;
    default:
      if (page.entries) {
        narrow_by_entries(node, *page.entries, wanted);
      } else if (!admits(node, page.first_offset, page.summary)) {
        std::ranges::fill(wanted, 0);
      }
  }
  if (!answered) return 0;
  if (!node.bounds.field.empty()) fields_used_.add(node.bounds.field);
  return bit_of(node.kind);
}

unsigned Pruner::narrow_by_any(const Node& node, const Evidence& page,
                               std::span<std::uint8_t> wanted) {
  Mask possible(wanted.size());
  unsigned kinds = 0;
  for (const Node& operand : node.operands) {
    Mask by_one(wanted.begin(), wanted.end());
    const unsigned its_kinds = narrow(operand, page, by_one);
    if (its_kinds == 0) return 0;
    kinds |= its_kinds;
    add_to(possible, by_one);
  }
  keep_only(wanted, possible);
  return kinds;
}

void Pruner::narrow_by_filters(const Node& node, const Page& page, std::span<std::uint8_t> wanted) {
  Mask possible(wanted.size());
  Mask by_one(wanted.size());
  for (const filter::TagHash hash : node.hashes) {
    filter::probe(page.filters(), hash, by_one);
    add_to(possible, by_one);
  }
  keep_only(wanted, possible);
}

bool Pruner::narrow_by_postings(const Node& node, const Evidence& page,
                                std::span<std::uint8_t> wanted) {
  std::vector<Posting> postings;
  if (page.summary.has_old_entries() || !page.postings || !page.postings(node.terms, postings)) {
    return false;
  }
  const auto is_of_many = [&](Posting each) { return each.chunk >= wanted.size(); };
  if (std::ranges::any_of(postings, is_of_many)) return true;
  std::erase_if(postings, [&](Posting each) { return wanted[each.chunk] == 0; });
  std::ranges::fill(wanted, std::uint8_t{0});
  for (const Posting posting : postings) wanted[posting.chunk] = 1;
  return true;
}

bool Pruner::narrow_by_ranges(const Node& node, const Page& page, std::span<std::uint8_t> wanted) {
  const std::uint64_t name_hash = std::to_underlying(filter::hash_tag(node.bounds.field));
  bool found = false;
  for (const HeaderRange& range : page.ranges()) {
    if (range.name_hash != name_hash) continue;
    found = true;
    if (range.high() < node.bounds.low || range.low() > node.bounds.high) wanted[range.chunk] = 0;
  }
  return found;
}

void Pruner::narrow_by_entries(const Node& node, const Page& page, std::span<std::uint8_t> wanted) {
  std::size_t number = 0;
  for (const RunEntry& run : page.runs()) {
    for (; number < run.chunks_end; ++number) {
      const ChunkEntry& chunk = page.chunks()[number];
      const bool possible =
          node.kind == Kind::kUntagged
              ? (chunk.flags & ChunkEntry::kHasUntagged) != 0
              : admits(node, run.first_offset + chunk.first_delta,
                       {.end = {.offset = run.first_offset + chunk.last_delta + 1},
                        .min_time_ns = chunk.min_time_ns,
                        .max_time_ns = chunk.max_time_ns,
                        .append_time_ns = run.append_time_ns});
      if (!possible) wanted[number] = 0;
    }
  }
}

}  // namespace sluice::index
