#include "filter/bloom.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "filter/bloom_kernels.h"
#include "filter/tag_query.h"
#include "index/pruner.h"

namespace sluice::filter {
namespace {

using Bytes = std::vector<std::uint8_t>;
using Tags = std::vector<std::string>;

struct Filters {
  std::vector<Block> blocks;
  std::vector<std::uint32_t> bounds = {0};

  void add(std::span<const TagHash> hashes, std::size_t block_count,
           const BloomKernels& kernels = {.insert = insert}) {
    blocks.resize(blocks.size() + block_count);
    kernels.insert(std::span(blocks).last(block_count), hashes);
    bounds.push_back(static_cast<std::uint32_t>(blocks.size()));
  }
  FilterSet set() const { return {blocks, bounds}; }
  Bytes maybe(TagHash hash, const BloomKernels& kernels = {.probe = probe}) const {
    Bytes result(bounds.size() - 1, 0xff);
    kernels.probe(set(), hash, result);
    return result;
  }
};

std::vector<BloomKernels> all_kernels() {
  std::vector<BloomKernels> all(simd_kernels().begin(), simd_kernels().end());
  all.push_back(scalar_kernels());
  return all;
}

std::vector<TagHash> random_hashes(std::mt19937_64& random, std::size_t count) {
  std::vector<TagHash> hashes(count);
  for (TagHash& hash : hashes) hash = TagHash{random()};
  return hashes;
}

// Over two million probes, with tags that differ as little as real ones do.
double false_positive_rate(std::size_t tags_per_filter, std::size_t blocks_per_filter) {
  const std::size_t filter_count = std::clamp<std::size_t>(100'000 / tags_per_filter, 16, 1024);
  std::size_t serial = 0;
  const auto fresh_tag = [&serial] { return hash_tag("case:" + std::to_string(serial++)); };
  Filters filters;
  std::vector<TagHash> hashes(tags_per_filter);
  for (std::size_t i = 0; i < filter_count; ++i) {
    std::ranges::generate(hashes, fresh_tag);
    filters.add(hashes, blocks_per_filter);
  }
  std::size_t probes = 0;
  std::size_t positives = 0;
  for (; probes < 2'000'000; probes += filter_count) {
    const Bytes maybe = filters.maybe(fresh_tag());
    positives += std::accumulate(maybe.data(), maybe.data() + maybe.size(), 0U);
  }
  return static_cast<double>(positives) / static_cast<double>(probes);
}

TEST(Bloom, KeepsItsStoredFormat) {
  EXPECT_EQ(hash_tag(""), TagHash{0x2d06800538d394c2});
  EXPECT_EQ(hash_tag("region:APAC"), TagHash{0x5c3a73578e909d91});
  EXPECT_EQ(hash_tag("region:EMEA"), TagHash{0x6a30f5d1bfd772d9});
  EXPECT_EQ(hash_tag(std::string(255, 'x')), TagHash{0x2be953982ac8bd9d});
  const std::vector<Block> expected = {
      {{0x02040000, 0x00000028, 0x20000020, 0x00008001, 0x80000001, 0x00001400, 0x00200100,
        0x00200080}},
      {{0x80004000, 0x08400000, 0x00080080, 0x00802000, 0x00000010, 0x08000001, 0x00100800,
        0x40000002}},
      {{0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000,
        0x00000000}},
  };
  const std::array hashes = {hash_tag(""), hash_tag("region:APAC"), hash_tag("region:EMEA"),
                             hash_tag(std::string(255, 'x'))};
  for (const BloomKernels& kernels : all_kernels()) {
    Filters filters;
    filters.add(hashes, 3, kernels);
    EXPECT_EQ(filters.blocks, expected) << kernels.name;
  }
}

TEST(Bloom, IsSizedInWholeBlocksAtEighteenBitsATag) {
  EXPECT_EQ(blocks_for(0), 0U);
  EXPECT_EQ(blocks_for(1), 1U);
  EXPECT_EQ(blocks_for(14), 1U);
  EXPECT_EQ(blocks_for(15), 2U);
  EXPECT_EQ(blocks_for(1024), 72U);
  EXPECT_EQ(blocks_for(SIZE_MAX), UINT32_MAX);
}

TEST(Bloom, UsesTheWidestInstructionSet) { EXPECT_EQ(simd_name(), all_kernels().front().name); }

TEST(Bloom, NeverMissesAnInsertedTag) {
  for (const BloomKernels& kernels : all_kernels()) {
    std::mt19937_64 random(1);
    Filters filters;
    std::vector<std::vector<TagHash>> inserted;
    for (std::size_t i = 0; i < 300; ++i) {
      auto& hashes = inserted.emplace_back(random_hashes(random, i == 7 ? 5000 : random() % 100));
      hashes.insert(hashes.end(), {TagHash{0}, TagHash{UINT64_MAX}});
      filters.add(hashes, blocks_for(hashes.size()), kernels);
    }
    for (std::size_t i = 0; i < inserted.size(); ++i)
      for (const TagHash hash : inserted[i])
        ASSERT_EQ(filters.maybe(hash, kernels)[i], 1) << kernels.name << ", filter " << i;
  }
}

TEST(Bloom, AFilterWithNoBlocksHoldsNothing) {
  Filters filters;
  for (int i = 0; i < 40; ++i) filters.add({}, 0);
  for (const BloomKernels& kernels : all_kernels())
    EXPECT_EQ(filters.maybe(hash_tag("a"), kernels), Bytes(40, 0)) << kernels.name;
}

TEST(Bloom, EveryInstructionSetAgreesWithScalar) {
  for (const BloomKernels& kernels : simd_kernels()) {
    std::mt19937_64 random(2);
    Filters expected;
    Filters actual;
    // Every count of filters up to two tiles and more, so every length of the last group.
    for (std::size_t count = 0; count < 550; ++count) {
      for (const TagHash hash : random_hashes(random, 8))
        ASSERT_EQ(actual.maybe(hash, kernels), expected.maybe(hash, scalar_kernels()))
            << kernels.name << ", " << count << " filters";
      // Overfull, so that both answers are common and many blocks lack just one bit.
      const std::size_t block_count = random() % 6;
      const auto hashes = random_hashes(random, block_count * (random() % 120));
      expected.add(hashes, block_count, scalar_kernels());
      actual.add(hashes, block_count, kernels);
    }
    EXPECT_EQ(actual.blocks, expected.blocks) << kernels.name;
  }
}

TEST(Bloom, FalsePositivesAgreeWithTheParquetSpecification) {
  constexpr std::size_t kBlocks = 64;
  for (const auto& [bits_per_tag, rate] :
       {std::pair{6.0, 0.1}, {10.5, 0.01}, {16.9, 0.001}, {26.4, 0.0001}}) {
    const double measured =
        false_positive_rate(static_cast<std::size_t>(kBlocks * 256 / bits_per_tag), kBlocks);
    RecordProperty("bits_" + std::to_string(bits_per_tag), std::to_string(measured));
    EXPECT_NEAR(measured, rate, rate * 0.2) << bits_per_tag << " bits a tag";
  }
}

TEST(Bloom, FalsePositivesAreAtMostOneInAThousandAsSized) {
  // From 14 on, each count fills its blocks as far as blocks_for allows.
  for (const std::size_t tags : {1, 14, 28, 71, 128, 1024, 16384}) {
    const double measured = false_positive_rate(tags, blocks_for(tags));
    RecordProperty("tags_" + std::to_string(tags), std::to_string(measured));
    EXPECT_LE(measured, 0.001) << tags << " tags";
  }
}

struct ModelQuery {
  Tags any_of;
  Tags all_of;
  bool untagged = false;

  template <typename HasTag>
  bool matches(HasTag has_tag, bool is_untagged) const {
    if (untagged && is_untagged) return true;
    if (any_of.empty() && all_of.empty()) return !untagged;
    return (any_of.empty() || std::ranges::any_of(any_of, has_tag)) &&
           std::ranges::all_of(all_of, has_tag);
  }
};

Tags random_tags(std::mt19937_64& random, std::size_t count, std::size_t distinct_values) {
  Tags tags(count);
  for (std::string& tag : tags) tag = "t" + std::to_string(random() % distinct_values);
  return tags;
}

TEST(TagQuery, MatchesWhatAModelDoes) {
  std::mt19937_64 random(3);
  for (int round = 0; round < 400; ++round) {
    const bool large = round % 100 == 0;
    const std::size_t values = large ? 100'000 : 12;
    const ModelQuery model{random_tags(random, large ? 4096 : random() % 6, values),
                           random_tags(random, large ? 0 : random() % 4, values),
                           random() % 2 == 0};
    const TagQuery query(model.any_of, model.all_of, model.untagged);
    for (int record = 0; record < 50; ++record) {
      const Tags tags = random_tags(random, random() % (large ? 65 : 8), values);
      const std::set<std::string> tag_set(tags.begin(), tags.end());
      const auto has_tag = [&](const std::string& tag) { return tag_set.contains(tag); };
      ASSERT_EQ(query.matches(std::vector<std::string_view>(tags.begin(), tags.end())),
                model.matches(has_tag, tags.empty()))
          << "round " << round;
    }
  }
}

TEST(TagQuery, ProbesAsAModelDoes) {
  constexpr std::size_t kValues = 12;
  std::mt19937_64 random(4);
  index::Page page;
  std::vector<Tags> chunks;
  Bytes has_untagged;
  for (int i = 0; i < 600; ++i) {
    // So few tags that no filter has a false positive.
    const Tags& tags = chunks.emplace_back(random_tags(random, random() % 5, kValues));
    std::vector<TagHash> hashes(tags.size());
    std::ranges::transform(tags, hashes.begin(), hash_tag);
    has_untagged.push_back(random() % 2);
    page.add_chunk({.flags = static_cast<std::uint16_t>(has_untagged.back() *
                                                        index::ChunkEntry::kHasUntagged)},
                   hashes);
  }
  page.add_run({}, {}, {});
  for (int round = 0; round < 200; ++round) {
    const ModelQuery model{random_tags(random, random() % 6, kValues),
                           random_tags(random, random() % 4, kValues), random() % 2 == 0};
    Bytes maybe(chunks.size(), 1);
    index::Pruner(TagQuery(model.any_of, model.all_of, model.untagged).implied())
        .narrow(page, {}, maybe);
    for (std::size_t i = 0; i < chunks.size(); ++i) {
      const auto has_tag = [&](const std::string& tag) {
        return std::ranges::count(chunks[i], tag) > 0;
      };
      ASSERT_EQ(maybe[i], model.matches(has_tag, has_untagged[i] == 1) ? 1 : 0)
          << "round " << round << ", chunk " << i;
    }
  }
}

TEST(TagQuery, MatchesEverythingOnlyWithNoCondition) {
  EXPECT_TRUE(TagQuery().matches_everything());
  EXPECT_TRUE(TagQuery({}, {}, false).matches_everything());
  EXPECT_FALSE(TagQuery({}, {}, true).matches_everything());
  EXPECT_FALSE(TagQuery({"a"}, {}, false).matches_everything());
  EXPECT_FALSE(TagQuery({}, {"a"}, false).matches_everything());
}

}  // namespace
}  // namespace sluice::filter
