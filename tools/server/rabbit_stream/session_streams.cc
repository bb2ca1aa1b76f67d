// The commands that make, delete and describe streams and super streams.
#include "common/text.h"
#include "server/rabbit_stream/arguments.h"
#include "server/rabbit_stream/session.h"
#include "sluice/positions.h"

namespace sluice::server::rabbit_stream {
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
  request_.streams.push_back(request_.stream);
  broker().catalog.look_for(request_.streams, resume_with([this, config = *std::move(config)] {
                              broker().catalog.create(request_.stream, config,
                                                      resume_with([this](CatalogAnswer answer) {
                                                        reply(code_for(answer));
                                                      }));
                            }));
}

void Session::delete_stream() {
  with_partition([this](const ServedPartition& partition) {
    if (partition.stream->naming.is_super_stream) {
      warn(fmt::format("{} is not deleted: a partition goes only with its super stream",
                       cli::excerpt(partition.name())));
      refuse(Code::kPreconditionFailed);
      return;
    }
    broker().catalog.remove(partition.stream,
                            resume_with([this](CatalogAnswer answer) { reply(code_for(answer)); }));
  });
}

void Session::delete_super_stream() {
  with_super_stream([this](const std::shared_ptr<ServedStream>& stream) {
    broker().catalog.remove(stream,
                            resume_with([this](CatalogAnswer answer) { reply(code_for(answer)); }));
  });
}

void Session::describe_streams() {
  broker().catalog.look_for(
      request_.streams, resume_with([this] {
        Frame frame(output(), request_.key, request_.correlation, std::nullopt);
        frame.count(1).u16(kOnlyBroker).string(advertised_.host).u32(advertised_.port);
        frame.count(request_.streams.size());
        for (const std::string& name : request_.streams) {
          const auto partition = broker().catalog.partition(name);
          frame.string(name).code(partition ? Code::kOk : code_for(partition.error()));
          frame.u16(partition ? kOnlyBroker : kNoBroker).count(0);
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
  with_partition([this, report](const ServedPartition& partition) {
    const auto measure = [stream = partition.stream->handle, number = partition.number] {
      return find_extent(stream, number);
    };
    when_all_confirmed([this, measure, report] {
      broker().loop.offload(Lane::kLookups, measure, resume_with(report));
    });
  });
}

}  // namespace sluice::server::rabbit_stream
