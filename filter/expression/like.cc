#include "filter/expression/like.h"

#include "filter/expression/characters.h"

namespace sluice::filter::sql {
namespace {

constexpr char kAnyRun = '\1';
constexpr char kAnyCharacter = '\2';
constexpr std::size_t kNoMatch = std::string_view::npos;

// Where a piece with no % in it ends if it matches at `position`.
std::size_t match_piece(std::string_view piece, std::string_view text,
                        std::size_t position) noexcept {
  for (const char step : piece) {
    if (position == text.size() || (step != kAnyCharacter && step != text[position]))
      return kNoMatch;
    position = step == kAnyCharacter ? character_end(text, position) : position + 1;
  }
  return position;
}

// Where the first match at or after `position` ends. With `at_end`, it must end the text.
std::size_t find_piece(std::string_view piece, std::string_view text, std::size_t position,
                       bool at_end) noexcept {
  if (piece.empty()) return at_end ? text.size() : position;
  const std::string_view literal_start = piece.substr(0, piece.find(kAnyCharacter));
  for (; position < text.size(); position = character_end(text, position)) {
    position = text.find(literal_start, position);
    if (position == kNoMatch) break;
    const std::size_t end = match_piece(piece, text, position);
    if (at_end ? end == text.size() : end != kNoMatch) return end;
  }
  return kNoMatch;
}

}  // namespace

std::expected<LikePattern, std::string_view> LikePattern::compile(std::string_view pattern,
                                                                  std::string_view escape) {
  LikePattern compiled;
  bool escaped = false;
  while (!pattern.empty()) {
    if (!escaped && !escape.empty() && pattern.starts_with(escape)) {
      escaped = true;
      pattern.remove_prefix(escape.size());
      continue;
    }
    char step = pattern.front();
    if (is_control(step)) return std::unexpected("a pattern with no control character");
    if (!escaped && step == '%') step = kAnyRun;
    if (!escaped && step == '_') step = kAnyCharacter;
    compiled.steps_ += step;
    escaped = false;
    pattern.remove_prefix(1);
  }
  if (escaped) return std::unexpected("a pattern that does not end in its escape character");
  return compiled;
}

// The earliest match of each piece leaves the most text for the rest, so none is ever revisited.
bool LikePattern::matches(std::string_view text) const noexcept {
  std::string_view steps = steps_;
  std::size_t run = steps.find(kAnyRun);
  std::size_t position = match_piece(steps.substr(0, run), text, 0);
  while (run != kNoMatch && position != kNoMatch) {
    steps.remove_prefix(run + 1);
    run = steps.find(kAnyRun);
    position = find_piece(steps.substr(0, run), text, position, run == kNoMatch);
  }
  return position == text.size();
}

}  // namespace sluice::filter::sql
