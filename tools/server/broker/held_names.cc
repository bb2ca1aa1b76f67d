#include "server/broker/held_names.h"

#include <optional>

#include "common/outcome.h"
#include "common/text.h"
#include "server/broker/quotas.h"
#include "sluice/positions.h"

namespace sluice::server {

// Taken and released on the lane that stores offsets, so each release follows its client's stores.
class HeldNames::Hold {
 public:
  Hold(HeldNames& names, Owner owner)
      : names_(names),
        owner_(std::move(owner)),
        // It keeps a read-only handle open even once the server has become the stream's writer.
        descriptors_(1 + (owner_.first.stream->writable ? 0 : Quotas::kDescriptorsOfStream)) {
    names_.descriptors_ += descriptors_;
  }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold() {
    names_.holds_.erase(owner_);
    auto release = [held = std::move(held_)]() mutable {
      held.reset();
      return true;
    };
    names_.loop_.offload(Lane::kOffsets, std::move(release),
                         [&names = names_, count = descriptors_](bool /*released*/) {
                           names.descriptors_ -= count;
                         });
  }

  // On the lane.
  Result<> take(const Stream& stream) {
    held_ = SLUICE_TRY(ConsumerHold::take(stream, owner_.second, owner_.first.number));
    return {};
  }

 private:
  HeldNames& names_;
  const Owner owner_;
  const std::size_t descriptors_;
  std::optional<ConsumerHold> held_;
};

HeldNames::Token HeldNames::hold(const ServedPartition& partition, const std::string& name) {
  std::weak_ptr<Hold>& known = holds_[{partition, name}];
  if (Token held = known.lock()) return held;
  const auto hold = std::make_shared<Hold>(*this, Owner(partition, name));
  known = hold;
  loop_.offload(
      Lane::kOffsets, [hold, stream = partition.stream->handle] { return hold->take(stream); },
      [this, name](const Result<>& taken) {
        if (taken) return;
        log_.warn(fmt::format("consumer {} does not show as active: {}", cli::excerpt(name),
                              taken.error().message));
      });
  return hold;
}

}  // namespace sluice::server
