// Whatever the one-pass scanner answers, the full parser answers too.
#include "ingest/input/plain_scanner.h"

#include <gtest/gtest.h>

#include <random>

#include "ingest/input/input_buffer.h"

namespace sluice::cli::test {
namespace {

class Scanning : public testing::Test {
 protected:
  static JsonPaths wanted_paths() {
    JsonPaths wanted;
    for (const char* path : {"k", "a.b", "a.b.c", "k", "b.", "a name that is rather long"}) {
      wanted.add(path);
    }
    return wanted;
  }

  // Whether the scanner answered.
  bool agrees(const std::string& line) {
    // What lies after the line must not matter.
    padded = line + '\n' + "\"}]}" + std::string(InputBuffer::kPaddingBytes, '"');
    if (!is_utf8(line) || !scanner.scan({padded.data(), line.size()})) return false;
    if (!parser.parse(line)) {
      ADD_FAILURE() << line;
      return true;
    }
    const std::span<const JsonValue> parsed = parser.find_all(paths);
    for (std::size_t number = 0; number < parsed.size(); ++number) {
      const JsonValue& scanned = scanner.values()[number];
      EXPECT_TRUE(scanned.type == parsed[number].type && scanned.text == parsed[number].text &&
                  scanned.integer == parsed[number].integer)
          << paths[number] << " in " << line;
    }
    return true;
  }

  std::string pick(std::initializer_list<const char*> choices) {
    return choices.begin()[random() % choices.size()];
  }
  std::string space() { return pick({"", "", "", "", " ", "\t \r"}); }

  std::string any_value(int depth) {
    if (depth > 0 && random() % 3 == 0) return any_object(depth - 1);
    if (depth > 0 && random() % 8 == 0) {
      return '[' + space() + any_value(depth - 1) + space() + ',' + any_value(depth - 1) + ']';
    }
    return pick({"0",
                 "-0",
                 "7",
                 "-12",
                 "9223372036854775807",
                 "9223372036854775808",
                 "-9223372036854775808",
                 "-9223372036854775809",
                 "123456789012345678901234567890",
                 "1.0",
                 "-0.0",
                 "2.50E+3",
                 "1e999",
                 "1e-999",
                 "true",
                 "false",
                 "null",
                 "[]",
                 R"("")",
                 R"("text")",
                 R"("exactly8")",
                 R"("çà€ and a good deal more than that")",
                 R"("a\"b\\")",
                 R"("\u00e9\/\n")",
                 R"("\ud83d\ude00")",
                 R"("\udc00")"});
  }

  std::string any_object(int depth) {
    std::string text = '{' + space();
    for (std::size_t left = random() % 4; left > 0; --left) {
      text += '"' + pick({"k", "a", "a", "b", "b", "c", "a.b", "b.c", "a.b.c", "b.", "", "x",
                          "\\u006b", "a name that is rather long", "a name that is rather lonG"});
      text += '"' + space() + ':' + space() + any_value(depth) + space() + (left > 1 ? "," : "");
    }
    return text + '}';
  }

  std::mt19937 random{1};
  JsonPaths paths = wanted_paths();
  PlainScanner scanner{paths};
  JsonParser parser;
  std::string padded;  // The scanner's values point into it.
};

TEST_F(Scanning, AnswersForUsualRecords) {
  ASSERT_TRUE(agrees(R"( {"x":[1,{"k":2},"\n"],"k":"é","a":{"x":null,"b":-1.5e3}} )"));
  EXPECT_EQ(scanner.values()[0].text, "é");
  EXPECT_EQ(scanner.values()[1].text, "-1.5e3");
  ASSERT_TRUE(agrees("{}"));
  EXPECT_EQ(scanner.values()[0].type, JsonValue::Type::kMissing);
}

TEST_F(Scanning, GivesUpAtWhatIsTooDeep) {
  EXPECT_FALSE(agrees("{\"x\":" + std::string(100'000, '[') + std::string(100'000, ']') + '}'));
}

TEST_F(Scanning, AgreesOnRandomRecordsAndOnTheirMutations) {
  using namespace std::string_view_literals;
  constexpr std::string_view kBytes = "\"\\{}[],:.-+eE01u \t\x1f\x7f\x80\0"sv;
  int answered = 0;
  for (int round = 0; round < 6000 && !HasFailure(); ++round) {
    const std::string line = space() + any_object(3) + space();
    if (!agrees(line)) continue;
    ++answered;
    for (int mutation = 0; mutation < 12; ++mutation) {
      std::string changed = line;
      const std::size_t at = random() % line.size();
      agrees(changed.replace(at, random() % 3, random() % 2, kBytes[random() % kBytes.size()]));
    }
    agrees(line.substr(0, random() % line.size()));
  }
  EXPECT_GT(answered, 3000);
}

}  // namespace
}  // namespace sluice::cli::test
