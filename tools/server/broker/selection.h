#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sluice/reader.h"

namespace sluice::server {

// The records that a subscription asks for. In a compacted stream every tombstone is among them:
// it may lack the tags and fields of the record that it deletes.
class Selection {
 public:
  struct Wanted {
    std::vector<std::string> any_tag;
    bool untagged = false;  // Those with no tag too; on its own, only those.
    std::optional<std::string> expression;
  };

  // Fails if the expression is invalid.
  static Result<Selection> make(Wanted wanted, bool is_compacted);

  // The same for all that ask alike.
  const std::string& name() const { return name_; }
  // For the reader. What it returns must still pass keeps().
  const Filter& filter() const { return filter_; }
  bool keeps_all() const { return tags_.empty() && !untagged_; }
  bool keeps(const RecordView& record) const;

 private:
  std::string name_;
  Filter filter_;
  std::set<std::string, std::less<>> tags_;
  bool untagged_ = false;
};

}  // namespace sluice::server
