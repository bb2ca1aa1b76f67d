#include "ingest/input/csv_cells.h"

#include <absl/strings/match.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <initializer_list>

#include "ingest/input/json_parser.h"

namespace sluice::cli {
namespace {

constexpr std::size_t kMaxNumberBytes = 400;
constexpr std::size_t kDigitsThatAlwaysFit = 18;

std::string_view take_digits(std::string_view& text) {
  std::size_t size = 0;
  while (size < text.size() && text[size] >= '0' && text[size] <= '9') ++size;
  const std::string_view digits = text.substr(0, size);
  text.remove_prefix(size);
  return digits;
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool take_prefix(std::string_view& text, char byte) {
  if (text.empty() || text.front() != byte) return false;
  text.remove_prefix(1);
  return true;
}

bool is_any_word_of(std::string_view cell, std::initializer_list<const char*> words) {
  return std::ranges::any_of(words, [&](const char* word) {
    return absl::EqualsIgnoreCase({cell.data(), cell.size()}, word);
  });
}

// Moves the groups of three digits that `rest` begins with to `number`. All have one mark.
bool take_thousands(std::string_view& rest, DecimalMark mark, std::string& number) {
  const std::array<std::string_view, 6> marks{
      mark == DecimalMark::kPoint ? "," : ".", " ", "'", "\u00a0", "\u202f", "\u2019"};
  const auto* const used =
      std::ranges::find_if(marks, [&](std::string_view each) { return rest.starts_with(each); });
  int groups = 0;
  for (; used != marks.end() && take_prefix(rest, *used); ++groups) {
    const std::string_view group = take_digits(rest);
    if (group.size() != 3) return false;
    number += group;
  }
  const bool may_be_an_address = groups == 3 && *used == "." && rest.empty();
  return !may_be_an_address;
}

}  // namespace

bool is_plain_number(std::string_view cell) {
  std::string_view rest = cell;
  take_prefix(rest, '-');
  const std::string_view whole = take_digits(rest);
  if (whole.empty() || (whole.size() > 1 && whole.front() == '0')) return false;
  if (rest.empty()) {
    return whole.size() <= kDigitsThatAlwaysFit ||
           JsonValue::of_number(cell).type == JsonValue::Type::kInteger;
  }
  const bool has_point = take_prefix(rest, '.');
  if (has_point && take_digits(rest).empty()) return false;
  if (take_prefix(rest, 'e') || take_prefix(rest, 'E')) {
    // Programs write the point or the sign. With neither, 12E345 is a part's number.
    if (!take_prefix(rest, '+') && !take_prefix(rest, '-') && !has_point) return false;
    const std::size_t exponent_digits = take_digits(rest).size();
    if (exponent_digits == 0 || exponent_digits > 3) return false;
  }
  return rest.empty();
}

std::optional<std::string> spell_number(std::string_view cell, DecimalMark mark) {
  if (cell.size() > kMaxNumberBytes) return std::nullopt;
  std::string number = take_prefix(cell, "-") || take_prefix(cell, "\u2212") ? "-" : "";
  const std::string_view first = take_digits(cell);
  number += first;
  if (!first.empty() && first.size() <= 3 && first.front() != '0' &&
      !take_thousands(cell, mark, number)) {
    return std::nullopt;
  }
  if (take_prefix(cell, mark == DecimalMark::kPoint ? "." : ",")) {
    number += first.empty() ? "0." : ".";
  }
  if (cell.contains('.') || !is_plain_number(number.append(cell))) return std::nullopt;
  return number;
}

bool is_code(std::string_view cell) {
  std::string_view rest = cell;
  return !take_digits(rest).empty() && rest.empty() && !is_plain_number(cell);
}

bool is_decorated_number(std::string_view cell) {
  static const RE2 form(
      R"([-+(\x{2212}]?(?:\p{Sc} ?|[A-Z]{3} )?-?\p{Nd}+(?:[.,' \x{a0}\x{202f}]\p{Nd}{3})*)"
      R"((?:[.,\x{ff0e}]\p{Nd}+)?(?:[-)]|[ \x{a0}]?[%\p{Sc}]|[ \x{a0}][\pL°]{1,3})?)");
  return !is_code(cell) && RE2::FullMatch({cell.data(), cell.size()}, form);
}

bool stands_for_no_value(std::string_view cell) {
  return cell.starts_with('#') || is_any_word_of(cell, {"na", "n/a", "nan", "null", "none", "\\N",
                                                        "-", "?", "inf", "-inf", "infinity"});
}

std::optional<std::string_view> spell_boolean(std::string_view cell) {
  if (cell == "true" || cell == "TRUE" || cell == "True") return "true";
  if (cell == "false" || cell == "FALSE" || cell == "False") return "false";
  return std::nullopt;
}

bool is_total_label(std::string_view cell) {
  if (cell.empty() || !std::string_view("TtSsGg").contains(cell.front())) return false;
  if (cell.ends_with(':')) cell.remove_suffix(1);
  return is_any_word_of(cell.substr(0, cell.find(' ')), {"total", "totals", "subtotal"}) ||
         is_any_word_of(cell, {"grand total", "sum", "summe", "gesamt"});
}

bool looks_like_a_value(std::string_view cell) {
  static const RE2 time_or_address(R"(\d:\d\d|\d[-/.]\d+[-/.]\d|\w@\w+\.\w)");
  return is_code(cell) || spell_number(cell, DecimalMark::kPoint) ||
         spell_number(cell, DecimalMark::kComma) ||
         RE2::PartialMatch({cell.data(), cell.size()}, time_or_address);
}

}  // namespace sluice::cli
