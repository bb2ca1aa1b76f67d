// Compiles an expression by recursive descent, with one function for each rule of the grammar.
#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "filter/expression/characters.h"
#include "filter/expression/expression.h"
#include "filter/expression/lexer.h"
#include "filter/expression/names.h"
#include "filter/expression/program.h"
#include "filter/expression/type_hints.h"

namespace sluice::filter {
namespace sql {
namespace {

template <typename Meaning>
struct Spelling {
  std::string_view word;
  Meaning meaning;
};

constexpr auto kComparisons = std::to_array<Spelling<Comparison>>({
    {"=", Comparison::kEqual},
    {"<>", Comparison::kNotEqual},
    {"!=", Comparison::kNotEqual},
    {"<", Comparison::kLess},
    {"<=", Comparison::kAtMost},
    {">", Comparison::kGreater},
    {">=", Comparison::kAtLeast},
});
constexpr auto kSigns = std::to_array<Spelling<Arithmetic>>({
    {"+", Arithmetic::kAdd},
    {"-", Arithmetic::kSubtract},
});
constexpr auto kProductOperators = std::to_array<Spelling<Arithmetic>>({
    {"*", Arithmetic::kMultiply},
    {"/", Arithmetic::kDivide},
    {"%", Arithmetic::kRemainder},
});
constexpr auto kAttributes = std::to_array<Spelling<Operation>>({
    {"@key", Operation::kKey},
    {"@body", Operation::kBody},
    {"@offset", Operation::kOffset},
    {"@time", Operation::kTimeMs},
    {"@time_ns", Operation::kTimeNs},
    {"@append_time", Operation::kAppendTimeMs},
    {"@append_time_ns", Operation::kAppendTimeNs},
    {"@tombstone", Operation::kTombstone},
});
// BETWEEN and UTC are told by their place, so fields can have those names.
constexpr auto kReservedWords =
    std::to_array<std::string_view>({"and", "or", "not", "in", "is", "like", "escape"});
constexpr std::string_view kTagsUsage = "'tag' IN @tags, @tags LIKE 'pattern' or @tags IS NULL";

SyntaxError syntax_error(std::string_view text, std::size_t position_bytes,
                         std::string_view expected, std::string_view found) {
  std::size_t character = 1;
  for (std::size_t i = 0; i < position_bytes; i = character_end(text, i)) ++character;
  std::string message = "at character " + std::to_string(character);
  message.append(": expected ").append(expected).append(", found ").append(found);
  return {position_bytes, std::move(message)};
}

// The token as a message shows it: short, and on one line.
std::string describe(const Token& token) {
  constexpr std::size_t kShownBytes = 40;
  if (token.kind == TokenKind::kEnd) return "the end";
  std::string shown(token.spelling.substr(0, character_end(token.spelling, kShownBytes - 1)));
  std::ranges::replace_if(shown, is_control, '?');
  if (shown.size() < token.spelling.size()) shown += "...";
  return shown;
}

Node wrap(Operation operation, Node operand) {
  Node node{.operation = operation};
  node.operands.push_back(std::move(operand));
  return node;
}

Node negate_if(bool negated, Node node) {
  return negated ? wrap(Operation::kNot, std::move(node)) : std::move(node);
}

bool is_literal(const Node& node) { return node.operation == Operation::kLiteral; }

bool is_string(const Node& node) { return std::holds_alternative<std::string_view>(node.literal); }

bool is_time(const Node& node) {
  return node.operation >= Operation::kTimeMs && node.operation <= Operation::kNowMs;
}

// Whether `attribute` is one that could never equal `other`.
bool has_only_other_type(const Node& attribute, const Node& other) {
  if (!is_literal(other)) return false;
  const Types type = type_of(other.literal);
  if (attribute.operation == Operation::kKey || attribute.operation == Operation::kBody)
    return type != type_of(std::string_view());
  if (attribute.operation == Operation::kOffset) return type != type_of(0.0);
  return attribute.operation == Operation::kTombstone && type != type_of(true);
}

// Whether `other` is a time of our age in another unit than `time` has, or digits such as 20261107.
// In the unit of `time`, each is early in 1970 or later than any record can be.
bool is_time_in_other_unit(const Node& time, const Node& other) {
  if (!is_time(time)) return false;
  const auto lies_in = [&](Integer low, Integer high) {
    return compare(other.literal, Comparison::kGreater, low) == Truth::kTrue &&
           compare(other.literal, Comparison::kLess, high) == Truth::kTrue;
  };
  constexpr Integer kYear2001Seconds = 1'000'000'000;
  constexpr Integer kYear2100Seconds = 4'102'444'800;
  const bool in_nanoseconds =
      time.operation == Operation::kTimeNs || time.operation == Operation::kAppendTimeNs;
  for (const Integer per_second : {1, 1'000, 1'000'000, 1'000'000'000}) {
    if (per_second == (in_nanoseconds ? 1'000'000'000 : 1'000)) continue;
    if (lies_in(kYear2001Seconds * per_second, kYear2100Seconds * per_second)) return true;
  }
  return lies_in(1900'00'00, 2100'00'00);
}

// The first failure is kept, and from then on the rules see only the end of the text, so each
// returns at once and none needs to check.
class Parser {
 public:
  explicit Parser(Program& program) : program_(program), tokens_(tokenize(program.text)) {}

  std::optional<SyntaxError> parse() {
    program_.root = parse_or();
    if (peek().kind != TokenKind::kEnd) fail("an operator, AND, OR or the end");
    require_condition(program_.root);
    return error_;
  }

 private:
  using Rule = Node (Parser::*)();

  const Token& peek() const { return error_ ? end_ : tokens_[next_]; }

  const Token& advance() {
    const Token& token = peek();
    if (next_ + 1 < tokens_.size()) ++next_;
    return token;
  }

  bool take(std::string_view word) {
    if (!peek().is(word)) return false;
    advance();
    return true;
  }

  template <typename Meaning, std::size_t kCount>
  std::optional<Meaning> take_one_of(const std::array<Spelling<Meaning>, kCount>& spellings) {
    for (const auto& [word, meaning] : spellings)
      if (take(word)) return meaning;
    return std::nullopt;
  }

  Node fail_at(const Token& token, std::string_view expected) {
    if (token.kind == TokenKind::kMalformed) expected = token.expected;
    if (!error_)
      error_ = syntax_error(program_.text, token.position_bytes, expected, describe(token));
    return {};
  }

  Node fail(std::string_view expected) { return fail_at(peek(), expected); }

  void expect(std::string_view word, std::string_view expected) {
    if (!take(word)) fail(expected);
  }

  // Refuses what could never be true, such as the 'b' of `x = 'a' OR 'b'`.
  void require_condition(const Node& node) {
    if (!is_condition(node.operation) && node.operation != Operation::kName &&
        !std::holds_alternative<bool>(node.literal))
      fail("a comparison, LIKE, IN, BETWEEN or IS");
  }

  // Call just after taking the token that opens the level.
  Node parse_nested(Rule rule) {
    if (depth_ == kMaxExpressionDepth)
      return fail_at(tokens_[next_ - 1],
                     "at most " + std::to_string(kMaxExpressionDepth) + " levels of nesting");
    ++depth_;
    Node node = (this->*rule)();
    --depth_;
    return node;
  }

  Node parse_with_text(Rule rule) {
    const std::size_t begin = peek().position_bytes;
    Node node = (this->*rule)();
    if (error_) return node;
    const Token& last = tokens_[next_ - 1];
    node.text = std::string_view(program_.text)
                    .substr(begin, last.position_bytes + last.spelling.size() - begin);
    return node;
  }

  Node parse_logical_chain(std::string_view word, Operation operation, Rule parse_operand) {
    Node first = parse_with_text(parse_operand);
    if (!peek().is(word)) return first;
    require_condition(first);
    Node chain = wrap(operation, std::move(first));
    while (take(word))
      require_condition(chain.operands.emplace_back(parse_with_text(parse_operand)));
    return chain;
  }

  Node parse_or() { return parse_logical_chain("or", Operation::kOr, &Parser::parse_and); }
  Node parse_and() { return parse_logical_chain("and", Operation::kAnd, &Parser::parse_not); }

  Node parse_not() {
    if (!take("not")) return parse_test();
    Node operand = parse_nested(&Parser::parse_not);
    require_condition(operand);
    return wrap(Operation::kNot, std::move(operand));
  }

  Node parse_test() {
    if (take("@tags")) return parse_tags_test();
    const Token& first = peek();
    Node test = wrap(Operation::kCompare, parse_sum());
    bool negated = take("not");
    if (take("like")) {
      test.operation = Operation::kLike;
      test.index = parse_pattern();
    } else if (take("in")) {
      parse_in(test);
    } else if (take("between")) {
      test.operation = Operation::kBetween;
      parse_comparand(test);
      expect("and", "the AND of BETWEEN");
      parse_comparand(test);
    } else if (negated) {
      return fail("LIKE, IN or BETWEEN after NOT");
    } else if (take("is")) {
      test.operation = Operation::kIsNull;
      negated = parse_not_null();
    } else if (const auto comparison = take_one_of(kComparisons)) {
      test.comparison = *comparison;
      parse_comparand(test);
    } else {
      return std::move(test.operands.front());
    }
    // Other SQL dialects quote names so. Here the test would give one answer for every record.
    if (first.spelling.starts_with('"') && test.operation != Operation::kInTags &&
        std::ranges::all_of(test.operands, is_literal))
      return fail_at(first, "a name, bare or in [brackets] (double quotes make a string)");
    return negate_if(negated, std::move(test));
  }

  Node parse_tags_test() {
    if (take("is")) return negate_if(parse_not_null(), {.operation = Operation::kUntagged});
    const bool negated = take("not");
    expect("like", kTagsUsage);
    return negate_if(negated, {.operation = Operation::kAnyTagLike, .index = parse_pattern()});
  }

  // What follows IS. Returns whether it has a NOT.
  bool parse_not_null() {
    const bool negated = take("not");
    expect("null", "NULL or NOT NULL after IS");
    return negated;
  }

  // Adds a value that the test's first operand is compared with.
  void parse_comparand(Node& test) {
    const Token& first = peek();
    test.operands.push_back(parse_sum());
    const Node& left = test.operands.front();
    const Node& right = test.operands.back();
    if ((is_time(left) && is_string(right)) || (is_string(left) && is_time(right)))
      fail_at(first, "a time to be compared with a number (since the Unix epoch), not a string");
    if (is_time_in_other_unit(left, right) || is_time_in_other_unit(right, left))
      fail_at(first,
              "a time in milliseconds since the Unix epoch (in nanoseconds for @time_ns and "
              "@append_time_ns), not in another unit or as the digits of a date");
    if (has_only_other_type(left, right) || has_only_other_type(right, left))
      fail_at(first,
              "@body or @key to be compared with a string, @offset with a number, and @tombstone "
              "with TRUE or FALSE");
  }

  void parse_in(Node& test) {
    if (take("@tags")) {
      test.operation = Operation::kInTags;
      return;
    }
    test.operation = Operation::kIn;
    expect("(", "( or @tags after IN");
    do {
      parse_comparand(test);
    } while (take(","));
    expect(")", "a comma or )");
  }

  // Returns the pattern's index in the program.
  std::size_t parse_pattern() {
    const Token& pattern = advance();
    if (pattern.kind != TokenKind::kString) fail_at(pattern, "a pattern in quotes after LIKE");
    std::string_view escape;
    if (take("escape")) {
      const Token& token = advance();
      escape = token.bytes;
      if (token.kind != TokenKind::kString || character_end(escape, 0) != escape.size())
        fail_at(token, "one character in quotes after ESCAPE");
    }
    auto compiled = LikePattern::compile(pattern.bytes, escape);
    if (!compiled) {
      fail_at(pattern, compiled.error());
      return 0;
    }
    program_.patterns.push_back(std::move(*compiled));
    return program_.patterns.size() - 1;
  }

  template <typename Operators>
  Node parse_arithmetic_chain(const Operators& operators, Rule parse_operand) {
    Node chain = wrap(Operation::kArithmetic, (this->*parse_operand)());
    while (const auto operation = take_one_of(operators)) {
      chain.arithmetic.push_back(*operation);
      chain.operands.push_back((this->*parse_operand)());
    }
    return std::move(chain.arithmetic.empty() ? chain.operands.front() : chain);
  }

  Node parse_sum() { return parse_arithmetic_chain(kSigns, &Parser::parse_product); }
  Node parse_product() { return parse_arithmetic_chain(kProductOperators, &Parser::parse_signed); }

  // A sign is 0 + x or 0 - x, which also makes it unknown for what is not a number.
  Node parse_signed() {
    const std::optional<Arithmetic> sign = take_one_of(kSigns);
    if (!sign) return parse_primary();
    Node node = wrap(Operation::kArithmetic, {.literal = Integer{0}});
    node.arithmetic.push_back(*sign);
    node.operands.push_back(parse_nested(&Parser::parse_signed));
    return node;
  }

  Node parse_primary() {
    if (take("(")) {
      Node inner = parse_nested(&Parser::parse_or);
      expect(")", "an operator, AND, OR or )");
      return inner;
    }
    if (const auto attribute = take_one_of(kAttributes)) return {.operation = *attribute};
    const Token& token = advance();
    switch (token.kind) {
      case TokenKind::kNumber:
        return {.literal = token.number};
      case TokenKind::kString:
        return {.literal = keep(token.bytes)};
      case TokenKind::kBinary:
        return {.literal = Binary{keep(token.bytes)}};
      case TokenKind::kName:
        return parse_word(token);
      case TokenKind::kAttribute:
        return fail_at(token, token.is("@tags") ? kTagsUsage
                                                : "@body, @key, @offset, @tags, @time, @time_ns, "
                                                  "@append_time, @append_time_ns or @tombstone");
      default:
        return fail_at(token, "a value");
    }
  }

  Node parse_word(const Token& token) {
    if (token.is("true") || token.is("false")) return {.literal = token.is("true")};
    if (token.is("null")) return fail_at(token, "a value (test for a missing one with IS NULL)");
    if (std::ranges::any_of(kReservedWords, [&](std::string_view word) { return token.is(word); }))
      return fail_at(token, "a value (a name that is a keyword goes in [brackets])");
    if (take("(")) {
      if (!token.is("utc")) return fail_at(token, "a value (the only function is UTC())");
      expect(")", ") after UTC(");
      return {.operation = Operation::kNowMs};
    }
    Name name = bind_name(token.path, token.spelling);
    if (count_path_parts(name.path) > kMaxExpressionDepth)
      return fail_at(token, "a path of at most " + std::to_string(kMaxExpressionDepth) + " parts");
    return {.operation = Operation::kName, .index = index_of(std::move(name))};
  }

  std::size_t index_of(Name name) {
    std::vector<Name>& names = program_.names;
    for (std::size_t i = 0; i < names.size(); ++i)
      if (names[i].spelling == name.spelling) return i;
    names.push_back(std::move(name));
    return names.size() - 1;
  }

  std::string_view keep(const std::string& bytes) {
    return program_.literal_bytes.emplace_front(bytes);
  }

  Program& program_;
  const std::vector<Token> tokens_;
  const Token end_{};
  std::size_t next_ = 0;
  std::size_t depth_ = 0;
  std::optional<SyntaxError> error_;
};

}  // namespace
}  // namespace sql

std::expected<Expression, SyntaxError> Expression::compile(std::string_view text) {
  if (text.size() > kMaxExpressionBytes) {
    return std::unexpected(sql::syntax_error(
        text, kMaxExpressionBytes, "at most " + std::to_string(kMaxExpressionBytes) + " bytes",
        std::to_string(text.size())));
  }
  auto program = std::make_shared<sql::Program>();
  program->text = text;
  if (auto error = sql::Parser(*program).parse()) return std::unexpected(std::move(*error));
  sql::note_compared_types(*program);
  return Expression(std::move(program));
}

std::string_view Expression::text() const noexcept { return program_->text; }

}  // namespace sluice::filter
