#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "serve/connection.h"
#include "serve/log.h"
#include "serve/outlet.h"
#include "serve/wire/message.h"
#include "serve/wire/sub_batch.h"

namespace sluice::serve {

// What one sub-entry batch may take, both opened and as records.
inline constexpr std::size_t kMaxSubBatchBytes = std::size_t{16} << 20;

// Appends PublishError frames for `ids`, or PublishConfirm ones if `code` is kOk.
void answer_publish(std::string& out, std::uint8_t publisher, std::span<const std::uint64_t> ids,
                    Code code, std::size_t max_frame_bytes);

// A declared publisher: turns its entries into batches, and their fates into answers.
class Publisher : public std::enable_shared_from_this<Publisher> {
 public:
  struct Setup {
    std::uint8_t id = 0;
    Place place;
    std::shared_ptr<Outlet> outlet;
    std::size_t max_frame_bytes = 0;
    // Counts the bytes that the connection has sent and the engine has not yet answered.
    std::size_t& unconfirmed_bytes;
    // After each answer. `failed` says that the publisher can store nothing more.
    std::function<void(bool failed)> on_answered;
  };

  // The connection is kept alive only by the batches that are on their way.
  Publisher(Connection& connection, Log& log, SubBatchOpener& opener, Setup setup);

  const Place& place() const { return setup_.place; }
  const std::string& name() const { return setup_.outlet->name(); }

  // Gathers them until submit(), or until there are many. Returns true if it has worked for long
  // enough that other connections should have a turn; then some entries may be left.
  bool publish(Entries& entries);
  void submit();
  // Sends no answer from now on, since its id may go to another.
  void drop();

 private:
  Result<> take(const Entry& entry, std::size_t& opened_bytes);
  Result<> add(const Entry& entry, std::string_view message, bool shares_id);
  Result<> add_sub_batch(const Entry& entry, std::size_t& opened_bytes);
  void refuse_gathered(Outlet::Standing standing);
  void answer(std::span<const std::uint64_t> ids, Code code);
  void on_settled(std::span<const std::uint64_t> ids, const Result<Receipt>& receipt);

  Connection& connection_;
  Log& log_;
  SubBatchOpener& opener_;
  const Setup setup_;
  const std::size_t gathered_bytes_;  // The size at which a batch is submitted.
  const Outlet::Ticket ticket_;
  bool dropped_ = false;
  // Of a named publisher.
  std::optional<std::uint64_t> highest_id_;
  std::set<std::uint64_t> refused_ids_;

  Batch batch_;
  std::vector<std::uint64_t> ids_;
  StoredMessage stored_;
};

}  // namespace sluice::serve
