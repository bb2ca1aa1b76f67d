// The commands of publishers.
#include "common/text.h"
#include "serve/session.h"
#include "sluice/limits.h"

namespace sluice::serve {
namespace {

using Marks = Result<std::vector<ProducerMark>>;

}  // namespace

void Session::declare_publisher() {
  if (request_.name.size() > limits::kMaxNameBytes || publishers_.contains(request_.id)) {
    refuse(Code::kPreconditionFailed);
    return;
  }
  with_place([this](const Place& place) {
    const auto has_the_name = [&](const auto& each) {
      return each.second->place() == place && each.second->name() == request_.name;
    };
    if (!request_.name.empty() && std::ranges::any_of(publishers_, has_the_name)) {
      refuse(Code::kPreconditionFailed);
    } else if (place.stream->compacted) {
      warn(cli::excerpt(place.name()) + " takes no publisher: it is compacted, and needs keys");
      refuse(Code::kPreconditionFailed);
    } else {
      broker_.catalog.make_writable(place.stream, resume_with([this, place](Code code) {
                                      if (code == Code::kOk) add_publisher(place);
                                      reply(code);
                                    }));
    }
  });
}

void Session::add_publisher(const Place& place) {
  publishers_[request_.id] = std::make_shared<Publisher>(
      *this, broker_.log, broker_.opener,
      Publisher::Setup{.id = request_.id,
                       .place = place,
                       .outlet = Outlet::find(broker_.loop, place.stream, request_.name),
                       .max_frame_bytes = max_sent_frame_bytes_,
                       .unconfirmed_bytes = unconfirmed_bytes_,
                       .on_answered = [this, place](bool failed) { on_answered(place, failed); }});
}

void Session::publish() {
  const auto found = publishers_.find(request_.id);
  if (found == publishers_.end()) {
    std::vector<std::uint64_t> ids;
    while (!request_.entries.empty()) ids.push_back(request_.entries.take().publishing_id);
    answer_publish(output(), request_.id, ids, Code::kNoSuchPublisher, max_sent_frame_bytes_);
    return;
  }
  const std::shared_ptr<Publisher> publisher = found->second;
  if (gathering_ != publisher) submit_gathered();
  gathering_ = publisher;
  if (!publisher->publish(request_.entries)) return;
  if (unfinished_frame_.empty()) request_.entries.move_to(unfinished_frame_);
  broker_.loop.post(resume_with([] {}));
}

void Session::submit_gathered() {
  if (gathering_) std::exchange(gathering_, nullptr)->submit();
}

void Session::when_all_confirmed(Task then) {
  if (unconfirmed_bytes_ == 0) {
    then();
  } else {
    on_all_confirmed_ = resume_with(std::move(then));
  }
}

void Session::on_answered(const Place& place, bool failed) {
  // Clients answer this by declaring their publishers again, and asking what was stored.
  if (failed) evict_from(place);
  if (unconfirmed_bytes_ == 0 && on_all_confirmed_) std::exchange(on_all_confirmed_, nullptr)();
  finish_if_drained();
  resume_input();
}

// Its confirms come first, or they would pass for those of the next publisher with its id.
void Session::delete_publisher() {
  when_all_confirmed([this] {
    const auto removed = publishers_.extract(request_.id);
    if (removed) removed.mapped()->drop();
    reply(removed ? Code::kOk : Code::kNoSuchPublisher);
  });
}

void Session::query_sequence() {
  with_place([this](const Place& place) {
    const auto report = [this, partition = place.partition](const Marks& marks) {
      if (!marks) {
        refuse(marks.error());
        return;
      }
      const auto mark = std::ranges::find_if(*marks, [&](const ProducerMark& each) {
        return each.partition == partition && each.name == request_.name;
      });
      reply(Code::kOk).u64(mark == marks->end() ? 0 : mark->publishing_id);
    };
    if (request_.name.empty() || request_.name.size() > limits::kMaxNameBytes) {
      report({});
    } else if (place.stream->writable) {
      Outlet::find(broker_.loop, place.stream, request_.name)->query_marks(resume_with(report));
    } else {
      const auto read_marks = [stream = place.stream->handle]() -> Marks {
        StreamInfo info = SLUICE_TRY(stream.info());
        return std::move(info.producers);
      };
      broker_.loop.offload(Lane::kLookups, read_marks, resume_with(report));
    }
  });
}

}  // namespace sluice::serve
