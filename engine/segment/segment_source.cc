#include "engine/segment/segment_source.h"

#include <cerrno>

#include "engine/remote/remote_files.h"

namespace sluice::engine {

Result<std::shared_ptr<io::File>> SegmentSource::open_log(std::uint32_t partition,
                                                          const SegmentName& name) {
  auto file = disk_.open(layout_.segment(partition, name, Layout::kLogSuffix), io::Access::kRead,
                         io::Caching::kDirect);
  if (!file && file.error().number == ENOENT) {
    if (const std::optional<Stub> stub = SLUICE_TRY(read_stub(partition, name))) {
      return std::make_shared<RemoteLog>(layout_.segment(partition, name, Layout::kStubSuffix),
                                         link_, *stub);
    }
  }
  return SLUICE_TRY(std::move(file));
}

Result<std::shared_ptr<io::File>> SegmentSource::open_index(std::uint32_t partition,
                                                            const SegmentName& name) {
  auto file =
      SLUICE_TRY(open_if_present(disk_, layout_.segment(partition, name, Layout::kIndexSuffix)));
  if (file) file->stop_reading_ahead();
  // What is on the disk can be read while the archive is down.
  if (file || SLUICE_TRY(has_file(partition, name, Layout::kLogSuffix))) return file;
  const std::optional<Stub> stub = SLUICE_TRY(read_stub(partition, name));
  if (!stub) return nullptr;
  return RemoteIndex::open(layout_.segment(partition, name, Layout::kStubSuffix), link_, *stub);
}

Result<std::optional<Stub>> SegmentSource::read_stub(std::uint32_t partition,
                                                     const SegmentName& name) {
  const std::string path = layout_.segment(partition, name, Layout::kStubSuffix);
  std::optional<Stub> stub = SLUICE_TRY(Stub::read(disk_, path));
  if (!stub || stub->damage || (stub->key.partition == partition && stub->key.name == name))
    return stub;
  return fail(ErrorCode::kDamaged, path + " belongs to another segment; move it back, or away");
}

Result<bool> SegmentSource::has_file(std::uint32_t partition, const SegmentName& name,
                                     std::string_view suffix) {
  const auto size_bytes = disk_.size_bytes(layout_.segment(partition, name, suffix));
  if (!size_bytes && size_bytes.error().number != ENOENT) SLUICE_TRY(size_bytes);
  return size_bytes.has_value();
}

void SegmentSource::forget_fetched(std::uint32_t partition, const SegmentName& name) {
  const std::optional<Stub> stub = read_stub(partition, name).value_or(std::nullopt);
  if (!stub) return;
  link_->stores().log_cache().forget(stub->key.token);
  link_->stores().index_cache().forget(stub->key.token);
}

}  // namespace sluice::engine
