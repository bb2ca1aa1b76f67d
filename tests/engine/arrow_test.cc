// Fields of records, and reads as Arrow's C structs. tests/python has real consumers of those.
#include <gmock/gmock.h>

#include <cerrno>

#include "tests/engine/fixture.h"

namespace sluice::test {
namespace {

using testing::HasSubstr;

template <typename Struct>
struct Released : Struct {
  Released() : Struct() {}
  Released(const Released&) = delete;
  Released& operator=(const Released&) = delete;
  ~Released() {
    if (this->release) this->release(this);
  }
};

template <typename Value>
Value item(const ArrowArray& column, int buffer, std::int64_t row) {
  return static_cast<const Value*>(column.buffers[buffer])[row];
}

std::string_view bytes_at(const ArrowArray& column, std::int64_t row) {
  const auto* const data = static_cast<const char*>(column.buffers[2]);
  return {data + item<std::int32_t>(column, 1, row), data + item<std::int32_t>(column, 1, row + 1)};
}

class Arrow : public WithEngine {
 protected:
  void append(const Strings& bodies) const {
    Batch batch;
    for (const std::string& body : bodies) ok(batch.add({.body = body}, {"t"}));
    ok(ok(stream.producer()).append(std::move(batch)));
  }

  void export_fields(const std::vector<Column>& fields, ArrowArrayStream& out) const {
    ArrowOptions options;
    options.fields = fields;
    ok(export_arrow(stream, options, out));
  }

  Stream stream = create({.segment_bytes = 1 << 20});
};

TEST_F(Arrow, AFinderGivesHeadersFirstAndFieldsAsTheyAreWritten) {
  Batch batch;
  ok(batch.add({.body = R"({"h":0,"s":"\u00e9","n":1.50,"a":[ {"b":true} ] ,"z":null})"}, {},
               {{"h", 2.0}}));
  ok(ok(stream.producer()).append(std::move(batch)));
  FieldFinder finder = ok(FieldFinder::make(Strings{"h", "s", "n", "a", "a[0].b", "z", "none"}));
  const Slice slice = ok(stream.get(0, 0));
  using enum FieldValue::Type;
  EXPECT_THAT(ok(finder.find(slice.records()[0])),
              testing::ElementsAreArray<FieldValue>({{kNumber, "2.0"},
                                                     {kString, "é"},
                                                     {kNumber, "1.50"},
                                                     {kJson, R"([ {"b":true} ])"},
                                                     {kBoolean, "true"},
                                                     {},
                                                     {}}));
  EXPECT_EQ(code_of(FieldFinder::make(Strings(limits::kMaxFields + 1, "a"))),
            ErrorCode::kLimitExceeded);
}

TEST_F(Arrow, AFieldGetsTheTypeThatHoldsItsValuesExactly) {
  append({R"({"i":1,"d":1,"b":true,"id":1,"wide":0.5,"mixed":1,"time":"x"})",
          R"({"d":0.5,"id":12345678901234567890,"wide":9007199254740993,"mixed":"a"})"});
  Released<ArrowArrayStream> table;
  export_fields({{"i"}, {"d"}, {"b"}, {"id"}, {"wide"}, {"mixed"}, {"time"}}, table);
  Released<ArrowSchema> schema;
  ASSERT_EQ(table.get_schema(&table, &schema), 0);
  std::string columns;
  for (const ArrowSchema* column : std::span(schema.children, schema.n_children)) {
    columns.append(column->name).append("=").append(column->format) += ' ';
  }
  EXPECT_EQ(
      columns,
      "partition=i offset=l @time=tsn:UTC key=u tags=+l body=z i=l d=g b=b id=u wide=u mixed=u "
      "time=u ");
  Released<ArrowArray> batch;
  ASSERT_EQ(table.get_next(&table, &batch), 0);
  EXPECT_EQ(batch.children[6]->null_count, 1);
  EXPECT_EQ(item<std::uint8_t>(*batch.children[6], 0, 0) & 3, 1);
  EXPECT_EQ(item<double>(*batch.children[7], 1, 1), 0.5);
  EXPECT_EQ(bytes_at(*batch.children[9], 1), "12345678901234567890");
}

TEST_F(Arrow, BatchesHoldEveryRecordAndAColumnOutlivesThemAll) {
  Strings bodies(3000);
  for (std::size_t i = 0; i < bodies.size(); ++i)
    bodies[i] = std::to_string(i) + std::string(i, 'x');
  append(bodies);
  Released<ArrowArray> kept;
  {
    Released<ArrowArrayStream> table;
    export_fields({}, table);
    ok(stream.close());
    Strings found;
    for (bool has_more = true; has_more;) {
      Released<ArrowArray> batch;
      ASSERT_EQ(table.get_next(&table, &batch), 0);
      has_more = batch.release != nullptr;
      for (std::int64_t row = 0; row < batch.length; ++row)
        found.emplace_back(bytes_at(*batch.children[5], row));
      if (!kept.release) static_cast<ArrowArray&>(kept) = std::exchange(*batch.children[5], {});
    }
    EXPECT_EQ(found, bodies);
  }
  EXPECT_LT(kept.length, 3000);
  EXPECT_EQ(bytes_at(kept, 2), "2xx");
}

TEST_F(Arrow, AValueThatDoesNotFitAndAGapAreErrors) {
  append({R"({"n":1.0})", R"({"n":1.5})"});
  Released<ArrowArrayStream> misfit;
  export_fields({{"n", ColumnType::kInt64}}, misfit);
  Released<ArrowArray> batch;
  EXPECT_EQ(misfit.get_next(&misfit, &batch), EINVAL);
  EXPECT_THAT(misfit.get_last_error(&misfit), HasSubstr("cannot hold 1.5, at offset 1"));

  Released<ArrowArrayStream> gap;
  export_fields({}, gap);
  ok(stream.trim(0, 1));
  EXPECT_EQ(gap.get_next(&gap, &batch), EIO);
  EXPECT_THAT(gap.get_last_error(&gap), HasSubstr("gap"));
}

}  // namespace
}  // namespace sluice::test
