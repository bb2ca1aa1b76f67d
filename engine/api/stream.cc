#include <utility>

#include "engine/api/states.h"
#include "engine/directory/stream_directory.h"
#include "engine/maintain/retention.h"
#include "engine/partition/stream_info.h"
#include "engine/partition/stream_survey.h"
#include "engine/partition/verifier.h"
#include "engine/read/explain.h"

namespace sluice {

using engine::fail;
using engine::without_exceptions;

namespace {

template <typename Body>
auto with_caretaker(const engine::OpenStream& open, std::string_view call, Body body) {
  return open.core->blocking(call, [&]() -> decltype(body(open.writer->caretaker())) {
    SLUICE_TRY(open.check_writable());
    return body(open.writer->caretaker());
  });
}

}  // namespace

Stream::Stream(std::shared_ptr<State> state) : state_(std::move(state)) {}

std::uint64_t Stream::id() const noexcept { return state_->open->log->context().id; }

const std::filesystem::path& Stream::path() const noexcept { return state_->path; }

StreamConfig Stream::config() const {
  const std::scoped_lock lock(state_->open->config_mutex);
  return state_->open->config;
}

std::vector<std::string> Stream::notices() const {
  return state_->open->log->context().notices.lines();
}

Result<Producer> Stream::producer(const ProducerOptions& options) const {
  return without_exceptions([&]() -> Result<Producer> {
    SLUICE_TRY(state_->open->check_writable());
    return make_producer(state_->open, SLUICE_TRY(state_->open->writer->add_producer(options)));
  });
}

Result<Reader> Stream::reader(const ReaderOptions& options) const {
  if (options.skip_damaged) state_->open->log->context().begin_salvage();
  if (state_->open->writer) state_->open->writer->caretaker().note_use();
  return state_->open->core->blocking("reader",
                                      [&] { return make_reader(*state_->open, options); });
}

Result<std::uint32_t> Stream::route(std::string_view key) const {
  return without_exceptions([&] { return state_->open->router.route_key(key); });
}

Result<StreamInfo> Stream::info() const {
  return state_->open->core->blocking("info",
                                      [&] { return engine::describe_stream(*state_->open->log); });
}

Result<Survey> Stream::survey() const {
  return state_->open->core->blocking("survey",
                                      [&] { return engine::survey_stream(*state_->open->log); });
}

Result<Explanation> Stream::explain(const Filter& filter) const {
  return state_->open->core->blocking(
      "explain", [&] { return engine::explain_filter(*state_->open->log, filter); });
}

Result<Verification> Stream::verify(const std::function<bool(std::uint64_t)>& on_progress) const {
  return state_->open->core->blocking(
      "verify", [&] { return verify_stream(*state_->open->log, on_progress); });
}

Result<std::uint64_t> Stream::would_remove(const StreamConfig& config) const {
  const engine::OpenStream& open = *state_->open;
  return open.core->blocking("would_remove", [&]() -> Result<std::uint64_t> {
    return count_removable(open.log, open.core->read_pool(),
                           SLUICE_TRY(engine::normalize_config(config)));
  });
}

Result<> Stream::alter(const StreamConfig& config) const {
  engine::OpenStream& open = *state_->open;
  const auto replace_config = [&]() -> Result<> {
    const StreamConfig wanted = SLUICE_TRY(engine::normalize_config(config));
    const StreamConfig current = this->config();
    if (wanted.partitions != current.partitions || wanted.binding_keys != current.binding_keys ||
        wanted.compact != current.compact) {
      return fail(ErrorCode::kInvalidArgument,
                  "a stream's partitions, binding keys and compaction cannot change; copy it to a "
                  "new stream");
    }
    const engine::StreamContext& context = open.log->context();
    SLUICE_TRY(write_config(context.disk, context.layout, context.id, wanted));
    open.writer->caretaker().reconfigure(wanted);
    open.max_record_bytes = wanted.max_record_bytes;
    const std::scoped_lock lock(open.config_mutex);
    open.config = wanted;
    return {};
  };
  return open.core->blocking("alter", [&]() -> Result<> {
    SLUICE_TRY(open.check_writable());
    return open.writer->while_open(replace_config);
  });
}

Result<> Stream::trim(std::uint32_t partition, std::uint64_t before_offset) const {
  return with_caretaker(*state_->open, "trim", [&](engine::Caretaker& caretaker) {
    return caretaker.trim(partition, before_offset);
  });
}

Result<> Stream::apply_retention() const {
  return with_caretaker(*state_->open, "apply_retention",
                        [](engine::Caretaker& caretaker) { return caretaker.apply_retention(); });
}

Result<std::uint64_t> Stream::compact(const std::function<bool(std::uint64_t)>& on_progress) const {
  return with_caretaker(*state_->open, "compact", [&](engine::Caretaker& caretaker) {
    return caretaker.compact(on_progress);
  });
}

Result<> Stream::close() const {
  const engine::OpenStream& open = *state_->open;
  return open.core->blocking("close",
                             [&] { return open.writer ? open.writer->close() : Result<>(); });
}

}  // namespace sluice
