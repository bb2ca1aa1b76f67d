// Whatever the index skips, a read gives what it would give with nothing skipped.
#include <algorithm>
#include <array>
#include <random>

#include "tests/engine/upkeep_fixture.h"

namespace sluice::test {
namespace {

// A value as JSON, as a literal, and as the text of its tag if it needs one.
struct Spelt {
  std::string_view json;
  std::string_view literal;
  std::optional<std::string_view> tag;
  HeaderValue header;
};

const auto kSpelt = std::to_array<Spelt>({
    {R"("red")", "'red'", "red", "red"},
    {R"("r\u0065d")", "0x726564", "red", Binary{"red"}},
    {R"("blue")", "'blue'", "blue", "blue"},
    {R"("")", "''", "", ""},
    {R"("7")", "'7'", "7", "7"},
    {"7", "7", "7", std::int64_t{7}},
    {"7.0", "7.0", "7", 7.0},
    {"7e0", "(3 + 4)", "7", Unsigned{7}},
    {"-2", "-2", "-2", std::int64_t{-2}},
    {"-0.0", "0", "0", -0.0},
    {"1e-999", "0.0", "0", "1e-999"},
    {"7.5", "7.5", std::nullopt, 7.5},
    {"9007199254740993", "9007199254740993", std::nullopt, std::int64_t{9007199254740993}},
    {"9007199254740992", "9007199254740992.0", std::nullopt, 0x1p53},
    {"true", "TRUE", "true", true},
    {R"("true")", "'true'", "true", "true"},
    {"false", "FALSE", "false", false},
    {"null", "NULL", std::nullopt, std::monostate()},
    {R"(["red",7])", "'[\"red\",7]'", std::nullopt, std::numeric_limits<double>::quiet_NaN()},
});
constexpr auto kFields = std::to_array<std::string_view>({"a", "b", "c.d"});

class Pruning : public WithSteeredEngine, public testing::WithParamInterface<int> {
 protected:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool percent(std::size_t chance) { return below(100) < chance; }
  const Spelt& any_value() { return kSpelt[below(kSpelt.size())]; }
  std::string any_key() { return "k" + std::to_string(below(percent(50) ? 5 : 400)); }

  // How one of the mixed writers behaves, for one batch.
  struct Habits {
    std::vector<std::string_view> tagged;
    bool promises = false;
    std::size_t header_percent = 0;
    std::size_t stray_percent = 0;
    std::size_t first_value = 0;  // So that batches differ, and some can be skipped.
  };

  void add_record(Batch& batch, const Habits& habits, std::uint32_t partitions) {
    std::string body = "{";
    Strings tags;
    std::vector<Header> headers;
    for (const std::string_view field : kFields) {
      if (percent(10)) continue;
      const Spelt& value = kSpelt[(habits.first_value + below(4)) % kSpelt.size()];
      const std::string json(value.json);
      body += field == "c.d" && percent(50) ? R"("c":{"d":)" + json + "},"
                                            : '"' + std::string(field) + "\":" + json + ',';
      if (value.tag && std::ranges::count(habits.tagged, field) > 0) {
        tags.push_back(std::string(field).append(":").append(*value.tag));
      }
      if (percent(habits.header_percent)) {
        headers.push_back({field, percent(50) ? value.header : any_value().header});
      }
    }
    const auto number = static_cast<std::int64_t>(records_++);
    if (habits.header_percent == 0 || !percent(2)) {
      headers.push_back({"n", percent(habits.header_percent / 10) ? any_value().header : number});
    }
    body += "\"n\":" + std::to_string(below(3000)) + R"(,"pad":")" + std::string(below(200), '.');
    body += percent(habits.header_percent / 10) ? "" : "\"}";

    const std::string key = any_key();
    Record record{.body = body, .key = key, .tombstone = percent(1)};
    if (percent(70)) record.time = at_ns(number * 1'000'000 + static_cast<int>(below(2'000'000)));
    if (percent(habits.stray_percent)) record.partition = below(partitions);
    if (habits.promises) record.tagged_fields = habits.tagged;
    ok(batch.add(record, std::vector<std::string_view>(tags.begin(), tags.end()), headers));
  }

  void append_batches(const Stream& stream) {
    const bool all_alike = percent(70);
    Producer producer = ok(stream.producer());
    for (std::size_t batches = 1 + below(4); batches > 0; --batches) {
      Habits habits{.promises = all_alike || percent(70),
                    .header_percent = percent(all_alike ? 0 : 40) ? 20U : 0U,
                    .stray_percent = percent(5) ? 10U : 0U,
                    .first_value = below(kSpelt.size())};
      std::ranges::copy_if(kFields, std::back_inserter(habits.tagged),
                           [&](std::string_view) { return all_alike || percent(70); });
      Batch batch;
      for (std::size_t left = percent(50) ? 1 + below(5) : below(400); left > 0; --left) {
        add_record(batch, habits, stream.config().partitions);
      }
      ok(producer.append(std::move(batch)));
      clock.advance(std::chrono::milliseconds(1));
    }
  }

  std::string any_literal() {
    const std::string_view literal = any_value().literal;
    return literal == "NULL" ? "'nowhere'" : std::string(literal);
  }

  std::string any_range(const std::string& subject, std::int64_t low, std::uint64_t span) {
    const auto bound = [&] {
      return std::to_string(low + static_cast<std::int64_t>(below(span + 1))) +
             (percent(20) ? ".5" : "");
    };
    const std::string comparison =
        std::array{" = ", " < ", " <= ", " > ", " >= ", " <> "}[below(6)];
    if (percent(20)) return subject + " BETWEEN " + bound() + " AND " + bound();
    if (percent(10)) return subject + " IN (" + bound() + ", " + bound() + ")";
    return percent(70) ? subject + comparison + bound() : bound() + comparison + subject;
  }

  std::string any_condition(int depth) {
    if (depth > 0 && percent(60)) {
      return (percent(10) ? "NOT (" : "(") + any_condition(depth - 1) +
             (percent(50) ? " AND " : " OR ") + any_condition(depth - 1) + ")";
    }
    const std::string field(kFields[below(kFields.size())]);
    const auto now_ms = clock.now().time_since_epoch() / std::chrono::milliseconds(1);
    switch (below(12)) {
      case 0:
        return "@key = '" + any_key() + "'";
      case 1:
        return "@key IN ('" + any_key() + "', '" + any_key() + "')";
      case 2:
        return any_range("@offset", -1, records_);
      case 3:
        return percent(50) ? any_range("@time", 0, records_)
                           : any_range("@append_time", now_ms - 20, 20);
      case 4:
        return any_range("n", -1, records_);
      case 5:
        return "'" + field + ":7' IN @tags";
      case 6:
        return std::array<std::string, 3>{"@tags IS NULL", "@tombstone", field}[below(3)];
      case 7:
        return field + " IN (" + any_literal() + ", " + any_literal() + ")";
      default:
        return field + (percent(85) ? " = " : " >= ") + any_literal();
    }
  }

  void check_reads(const Stream& stream) {
    for (int round = 0; round < 8; ++round) {
      const std::string condition = any_condition(2);
      Filter filter{.where = ok(Expression::compile(condition))};
      std::string whole = "(" + condition + ")";
      if (percent(20)) {
        filter.keys = {any_key(), any_key()};
        whole += " AND @key IN ('" + filter.keys[0] + "', '" + filter.keys[1] + "')";
      }
      if (percent(20)) {
        filter.all_tags = {"a:red"};
        whole += " AND 'a:red' IN @tags";
      }
      const From from = std::array{From::first(), From::offset(below(records_ / 2 + 1)),
                                   From::time(at_ns(static_cast<std::int64_t>(below(records_ + 1)) *
                                                    1'000'000))}[percent(70) ? 0 : 1 + below(2)];
      Reader pruned = ok(stream.reader({.from = from, .filter = filter, .follow = percent(50)}));
      // Nothing under NOT prunes.
      Reader plain = ok(stream.reader(
          {.from = from, .filter = {.where = ok(Expression::compile("NOT NOT (" + whole + ")"))}}));
      const Replayed got = replay(pruned);
      const Replayed expected = replay(plain);
      ASSERT_FALSE(got.error || expected.error);
      ASSERT_TRUE(got.records == expected.records)
          << whole << " gives " << got.records.size() << ", not " << expected.records.size();
      chunks_skipped += plain.stats().chunks_read - pruned.stats().chunks_read;
      records_matched += got.records.size();
    }
  }

  std::uint64_t chunks_skipped = 0;
  std::uint64_t records_matched = 0;

 private:
  std::mt19937_64 random_{static_cast<std::uint64_t>(GetParam())};
  std::uint64_t records_ = 0;
};

TEST_P(Pruning, ChangesNoResult) {
  Stream stream = create({.partitions = percent(50) ? 1U : 3U,
                          .durability = Durability::kWritten,
                          .segment_bytes = percent(50) ? 100'000U : 10'000'000U,
                          .compact = percent(15)});
  for (int round = 0; round < 5 && !HasFatalFailure(); ++round) {
    append_batches(stream);
    if (percent(30)) ok(stream.compact());
    if (percent(50)) {
      StreamConfig config = stream.config();
      config.compression = percent(50) ? Compression::kLz4 : Compression::kNone;
      config.segment_bytes = 20'000 + below(500'000);
      ok(stream.alter(config));
      ok(stream.close());
      if (percent(50)) check_reads(open_cold());
      stream = ok(start().open(path));
    }
    check_reads(percent(50) ? stream : open_cold());
  }
  EXPECT_GT(chunks_skipped, 0U);
  EXPECT_GT(records_matched, 0U);
}

INSTANTIATE_TEST_SUITE_P(Seeded, Pruning, testing::Range(1, 13));

}  // namespace
}  // namespace sluice::test
