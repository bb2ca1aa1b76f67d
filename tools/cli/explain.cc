#include "cli/explain.h"

#include <algorithm>
#include <cctype>
#include <string>
#include <vector>

#include "common/console.h"
#include "common/output.h"
#include "common/table.h"
#include "common/text.h"
#include "ingest/input/remembered_fields.h"

namespace sluice::cli {
namespace {

// The headers and body fields that a part names, as it spells them.
std::vector<std::string> names_in(const Explanation::Part& part) {
  const Result<Expression> condition = Expression::compile(part.text);
  return condition ? condition->names() : std::vector<std::string>();
}

// `data.[first name]` is the field "data.first name".
std::string path_of(std::string_view spelling) {
  std::string path;
  bool in_brackets = false;
  for (std::size_t at = 0; at < spelling.size(); ++at) {
    const char each = spelling[at];
    if (each != '[' && each != ']') {
      path += each;
    } else if (in_brackets && spelling.substr(at + 1).starts_with(each)) {
      path += spelling[++at];
    } else {
      in_brackets = !in_brackets;
    }
  }
  return path;
}

enum class Comparison { kEquality, kRange, kOther };

// Judges only a part that begins with its name. It chooses advice, and nothing else.
Comparison comparison_of(std::string_view text, std::string_view name) {
  if (!text.starts_with(name)) return Comparison::kOther;
  std::string rest(text.substr(name.size()));
  std::erase_if(rest, [](unsigned char each) { return std::isspace(each) != 0; });
  for (char& each : rest) each = static_cast<char>(std::toupper(static_cast<unsigned char>(each)));
  if (rest.starts_with("IN(") || rest.starts_with('=')) return Comparison::kEquality;
  const bool orders = rest.starts_with('>') || rest.starts_with("BETWEEN") ||
                      (rest.starts_with('<') && !rest.starts_with("<>"));
  return orders && rest.find_first_of("'\"") == std::string::npos ? Comparison::kRange
                                                                  : Comparison::kOther;
}

// Says what would make a condition on a field skip chunks.
class Adviser {
 public:
  Adviser(const Stream& stream, std::uint64_t chunks)
      : stream_(stream), chunks_(chunks), remembered_(remembered_fields(stream.config())) {}

  // Empty if there is nothing to say.
  std::string advice_for(const Explanation::Part& part) const {
    const bool prunes = !part.prunes_by.empty();
    if (prunes && (chunks_ <= 1 || part.chunks_to_read < chunks_)) return {};
    const std::vector<std::string> names = names_in(part);
    if (names.empty()) return {};
    if (prunes) return "every chunk may hold a match; sluice compact may help";

    const std::string path = path_of(names.front());
    const Comparison comparison =
        names.size() == 1 ? comparison_of(part.text, names.front()) : Comparison::kOther;
    if (comparison != Comparison::kOther &&
        would_prune('[' + path + ']' + part.text.substr(names.front().size()))) {
      return fmt::format("this name may also mean an AMQP header; [{}] would prune", path);
    }
    switch (comparison) {
      case Comparison::kEquality:
        return is_tagged(path) ? "it prunes where every record has the tag; run sluice compact"
                               : "it would prune records appended with --tag " + shell_word(path);
      case Comparison::kRange:
        return std::ranges::count(remembered_.headers, path) > 0
                   ? "it prunes where the header holds numbers; run sluice compact"
                   : "it would prune records appended with --header " + shell_word(path);
      case Comparison::kOther:
        break;
    }
    return "only = and IN on a --tag FIELD prune, and ranges of numbers on a --header FIELD";
  }

 private:
  bool would_prune(std::string_view text) const {
    const Result<Expression> condition = Expression::compile(text);
    if (!condition) return false;
    const Result<Explanation> explanation = stream_.explain({.where = *condition});
    return explanation && !explanation->parts.front().prunes_by.empty();
  }

  // Other writers than `append` tag fields without a note in the config.
  bool is_tagged(const std::string& path) const {
    if (std::ranges::count(remembered_.tags, path) > 0) return true;
    const Result<Survey> survey = stream_.survey();
    return survey && std::ranges::count(survey->fields, path, &Survey::Field::name) > 0;
  }

  const Stream& stream_;
  std::uint64_t chunks_;
  Fields remembered_;
};

std::string explanation_json(const Explanation& explanation, const Adviser& adviser) {
  std::vector<std::string> partitions;
  partitions.reserve(explanation.partitions.size());
  for (const std::uint32_t each : explanation.partitions)
    partitions.push_back(std::to_string(each));
  std::vector<std::string> parts;
  for (const Explanation::Part& part : explanation.parts) {
    std::vector<std::string> means(part.prunes_by.size());
    std::ranges::transform(part.prunes_by, means.begin(), json_string);
    const std::string advice = adviser.advice_for(part);
    parts.push_back(fmt::format(R"({{"text":{},"prunes_by":[{}],"chunks_to_read":{},"advice":{}}})",
                                json_string(part.text), join(means, ","), part.chunks_to_read,
                                advice.empty() ? "null" : json_string(advice)));
  }
  return fmt::format(R"({{"chunks":{},"chunks_to_read":{},"partitions":[{}],"parts":[{}]}})"
                     "\n",
                     explanation.chunks, explanation.chunks_to_read, join(partitions, ","),
                     join(parts, ","));
}

// Such as "0-3, 7".
std::string as_ranges(const std::vector<std::uint32_t>& numbers) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return ranges.empty() ? "none" : join(ranges, ", ");
}

std::string explanation_text(const Explanation& explanation, const Adviser& adviser) {
  std::string text = format_table(
      {{"chunks to read", fmt::format("{} of {}", explanation.chunks_to_read, explanation.chunks)},
       {"in partitions", as_ranges(explanation.partitions)}});
  if (explanation.parts.empty()) return text;
  std::vector<std::vector<std::string>> rows{{"prunes by", "chunks alone", "part"}};
  std::string notes;
  for (const Explanation::Part& part : explanation.parts) {
    rows.push_back({part.prunes_by.empty() ? "only filters" : join(part.prunes_by, ", "),
                    std::to_string(part.chunks_to_read), part.text});
    const std::string advice = adviser.advice_for(part);
    if (!advice.empty()) notes += printable(fmt::format("{}: {}", part.text, advice)) + '\n';
  }
  return text + '\n' + format_table(std::move(rows)) + (notes.empty() ? "" : "\n") + notes;
}

}  // namespace

Outcome<> explain(ReportingStream& stream, const FilterOptions& options, const Filter& filter,
                  OutputFormat format) {
  const Explanation explanation = SLUICE_TRY(blame_arguments(stream->explain(filter)));
  for (const std::string& warning : tag_filter_warnings(stream->config(), options.tags)) {
    warn(warning);
  }
  stream.print_new_notices();
  const Adviser adviser(*stream, explanation.chunks);
  return print(format == OutputFormat::kJson ? explanation_json(explanation, adviser)
                                             : explanation_text(explanation, adviser));
}

}  // namespace sluice::cli
