// The commands that make, delete and describe streams and super streams.
#include "common/text.h"
#include "serve/session.h"
#include "sluice/positions.h"

namespace sluice::serve {
namespace {

constexpr std::uint16_t kOnlyBroker = 0;
constexpr std::uint16_t kNoBroker = 0xffff;
// -1 as the protocol has it.
constexpr std::uint64_t kNoOffset = UINT64_MAX;

struct Extent {
  std::uint64_t first_offset = kNoOffset;
  std::uint64_t last_offset = kNoOffset;
};

Result<Extent> find_extent(const Stream& stream, std::uint32_t partition) {
  const Position first = SLUICE_TRY(find_position(stream, partition, From::first()));
  const Position next = SLUICE_TRY(find_position(stream, partition, From::next()));
  return first.offset < next.offset ? Extent{first.offset, next.offset - 1} : Extent{};
}

}  // namespace

void Session::create() {
  auto config = config_for(request_);
  if (!config) {
    warn(fmt::format("{} is not created: {}", cli::excerpt(request_.stream), config.error()));
    refuse(Code::kPreconditionFailed);
    return;
  }
  config->max_record_bytes = std::max(config->max_record_bytes, broker_.max_frame_bytes);
  request_.streams.push_back(request_.stream);
  broker_.catalog.look_for(request_.streams, resume_with([this, config = *std::move(config)] {
                             broker_.catalog.create(
                                 request_.stream, config,
                                 resume_with([this](Code code) { reply(code); }));
                           }));
}

void Session::delete_stream() {
  with_place([this](const Place& place) {
    if (place.stream->naming.is_super_stream) {
      warn(fmt::format("{} is not deleted: a partition goes only with its super stream",
                       cli::excerpt(place.name())));
      refuse(Code::kPreconditionFailed);
      return;
    }
    broker_.catalog.remove(place.stream, resume_with([this](Code code) { reply(code); }));
  });
}

void Session::delete_super_stream() {
  with_super_stream([this](const std::shared_ptr<ServedStream>& stream) {
    broker_.catalog.remove(stream, resume_with([this](Code code) { reply(code); }));
  });
}

void Session::describe_streams() {
  broker_.catalog.look_for(
      request_.streams, resume_with([this] {
        Frame frame(output(), request_.key, request_.correlation, std::nullopt);
        frame.count(1).u16(kOnlyBroker).string(advertised_.host).u32(advertised_.port);
        frame.count(request_.streams.size());
        for (const std::string& name : request_.streams) {
          const auto place = broker_.catalog.place(name);
          frame.string(name).code(place ? Code::kOk : place.error());
          frame.u16(place ? kOnlyBroker : kNoBroker).count(0);
        }
      }));
}

// All of them, or for a Route those with its key.
void Session::list_partitions() {
  with_super_stream([this](const std::shared_ptr<ServedStream>& stream) {
    const Naming& naming = stream->naming;
    std::vector<std::string> names;
    for (std::size_t partition = 0; partition < naming.partitions.size(); ++partition) {
      if (request_.key == Key::kPartitions || naming.binding_keys[partition] == request_.name) {
        names.push_back(naming.partitions[partition]);
      }
    }
    reply(Code::kOk).strings(names);
  });
}

void Session::report_stats() {
  const auto report = [this](const Result<Extent>& extent) {
    if (!extent) {
      refuse(extent.error());
      return;
    }
    Frame frame = reply(Code::kOk);
    frame.count(4).string("first_chunk_id").u64(extent->first_offset);
    for (const char* name : {"last_chunk_id", "committed_chunk_id", "committed_offset"}) {
      frame.string(name).u64(extent->last_offset);
    }
  };
  with_place([this, report](const Place& place) {
    const auto measure = [stream = place.stream->handle, partition = place.partition] {
      return find_extent(stream, partition);
    };
    broker_.loop.offload(Lane::kLookups, measure, resume_with(report));
  });
}

}  // namespace sluice::serve
