#include "sluice/arrow.h"

#include <cerrno>
#include <memory>
#include <optional>
#include <utility>

#include "engine/arrow/table_reader.h"
#include "engine/base/errors.h"
#include "io/support/try.h"

namespace sluice {
namespace {

// The private data of an ArrowArrayStream. A failure lasts, since it may leave half a row.
struct ArrowExport {
  template <typename Step>
  static int run(ArrowArrayStream* self, const Step& step) noexcept {
    auto& [table, failure] = *static_cast<ArrowExport*>(self->private_data);
    if (!failure) {
      Result<> done = engine::without_exceptions([&] { return step(table); });
      if (done) return 0;
      failure = std::move(done).error();
    }
    if (failure->code == ErrorCode::kNoResources) return ENOMEM;
    return failure->code == ErrorCode::kInvalidArgument ? EINVAL : EIO;
  }

  static int get_schema(ArrowArrayStream* self, ArrowSchema* schema) noexcept {
    return run(self, [&](engine::TableReader& reader) -> Result<> {
      engine::export_schema(reader.shapes(), *schema);
      return {};
    });
  }

  static int get_next(ArrowArrayStream* self, ArrowArray* batch) noexcept {
    *batch = {};
    return run(self, [&](engine::TableReader& reader) -> Result<> {
      SLUICE_TRY(reader.next_batch(*batch));
      return {};
    });
  }

  static const char* get_last_error(ArrowArrayStream* self) noexcept {
    const std::optional<Error>& last = static_cast<ArrowExport*>(self->private_data)->failure;
    return last ? last->message.c_str() : nullptr;
  }

  static void release(ArrowArrayStream* self) noexcept {
    delete static_cast<ArrowExport*>(self->private_data);
    self->release = nullptr;
  }

  engine::TableReader table;
  std::optional<Error> failure;
};

}  // namespace

Result<> export_arrow(const Stream& stream, const ArrowOptions& options, ArrowArrayStream& out) {
  return engine::without_exceptions([&]() -> Result<> {
    auto state =
        std::make_unique<ArrowExport>(SLUICE_TRY(engine::TableReader::open(stream, options)));
    out = {ArrowExport::get_schema, ArrowExport::get_next, ArrowExport::get_last_error,
           ArrowExport::release, state.release()};
    return {};
  });
}

}  // namespace sluice
