// How a command describes itself. The parser, the help and the man page are all made from this.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/syntax.h"
#include "common/outcome.h"

namespace sluice::cli {

// A flag such as --limit, or an argument such as STREAM.
struct Flag {
  enum class Kind { kToggle, kValue, kRepeated };

  bool is_argument() const { return !name.starts_with('-'); }

  Flag& required() {
    is_required = true;
    return *this;
  }
  // For a repeated flag: all the values that follow it are its own.
  Flag& takes_several() {
    has_several_values = true;
    return *this;
  }
  // The other flag may be declared before or after this one.
  Flag& excludes(const char* other) {
    excluded.emplace_back(other);
    return *this;
  }
  Flag& needs(const char* other) {
    needed.emplace_back(other);
    return *this;
  }

  Kind kind;
  std::string name;
  std::string help;
  std::string placeholder;
  std::string expectation;
  std::function<bool(std::string_view text)> take;  // False if the text is not such a value.
  bool is_required = false;
  bool has_several_values = false;
  std::vector<std::string> excluded;
  std::vector<std::string> needed;
};

// One command's flags, in the order of its help. Each target has to outlive the parse.
class Flags {
 public:
  // The argument STREAM.
  void stream(std::string& target) {
    value("STREAM", text_syntax(""), target, "The stream's directory").required();
  }

  Flag& toggle(const char* name, bool& target, const char* help) {
    return all_.emplace_back(Flag{.kind = Flag::Kind::kToggle,
                                  .name = name,
                                  .help = help,
                                  .take = [&target](std::string_view /*text*/) {
                                    target = true;
                                    return true;
                                  }});
  }

  template <typename T, typename Target>
  Flag& value(const char* name, const Syntax<T>& syntax, Target& target, const char* help) {
    return add(Flag::Kind::kValue, name, syntax, help,
               [&target](T parsed) { target = std::move(parsed); });
  }

  template <typename T>
  Flag& repeated(const char* name, const Syntax<T>& syntax, std::vector<T>& target,
                 const char* help) {
    return add(Flag::Kind::kRepeated, name, syntax, help,
               [&target](T parsed) { target.push_back(std::move(parsed)); });
  }

  // Has each flag from this place in all() on add its name to `used`, when it is given.
  void note_use(std::size_t first, std::vector<std::string>& used) {
    for (std::size_t place = first; place < all_.size(); ++place) {
      Flag& flag = all_[place];
      flag.take = [&used, name = flag.name, take = std::move(flag.take)](std::string_view text) {
        used.push_back(name);
        return take(text);
      };
    }
  }

  const std::deque<Flag>& all() const { return all_; }

 private:
  template <typename T, typename Store>
  Flag& add(Flag::Kind kind, const char* name, const Syntax<T>& syntax, const char* help,
            Store store) {
    return all_.emplace_back(Flag{.kind = kind,
                                  .name = name,
                                  .help = help,
                                  .placeholder = syntax.placeholder,
                                  .expectation = syntax.expectation,
                                  .take = [parse = syntax.parse, store](std::string_view text) {
                                    std::optional<T> parsed = parse(text);
                                    if (!parsed) return false;
                                    store(*std::move(parsed));
                                    return true;
                                  }});
  }

  std::deque<Flag> all_;
};

struct Command {
  std::string name;
  std::string summary;
  std::string example;  // What follows "sluice NAME".
  Flags flags;
  std::function<Outcome<>()> run;  // With the values that the flags took.
  // If set, the executable of this name, beside this one, takes over with the same arguments.
  std::string executable;
};

// A command whose flags fill in an `Options`.
template <typename Options>
Command make_command(const char* name, const char* summary, const char* example,
                     void (*declare_flags)(Flags& flags, Options& options),
                     Outcome<> (*run)(const Options& options)) {
  const auto options = std::make_shared<Options>();
  Command command{.name = name, .summary = summary, .example = example};
  declare_flags(command.flags, *options);
  command.run = [options, run] { return run(*options); };
  return command;
}

struct Program {
  std::string summary;
  std::vector<std::string> examples;  // Whole command lines.
  std::vector<Command> commands;
};

}  // namespace sluice::cli
