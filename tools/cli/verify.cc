#include <string>

#include "cli/commands.h"
#include "cli/long_call.h"
#include "cli/loss_text.h"
#include "common/console.h"
#include "common/outcome.h"
#include "common/output.h"
#include "common/quantities.h"
#include "common/stream_access.h"
#include "common/text.h"
#include "sluice/positions.h"

namespace sluice::cli {
namespace {

struct VerifyOptions {
  std::string stream;
};

void declare_flags(Flags& flags, VerifyOptions& options) { flags.stream(options.stream); }

Outcome<Verification> verify_with_progress(const Stream& stream) {
  // Only for the progress line: a stream too damaged to describe itself is still checked.
  const Result<StreamInfo> info = stream.info();
  const std::string of_total = info ? "of " + format_size(add_up(*info).bytes) + " " : "";
  return with_progress(of_total + "checked", " before all was checked",
                       [&](const OnProgress& on_progress) { return stream.verify(on_progress); });
}

// They cost no record. Lesser faults of their files become the stream's notices.
void warn_of_damaged_positions(const Stream& stream) {
  const Result<std::vector<ConsumerInfo>> named = consumers(stream);
  if (!named) {
    warn(named.error().message);
    return;
  }
  for (const ConsumerInfo& each : *named) {
    if (!each.damaged) continue;
    warn(fmt::format(
        "the position of '{}' in partition {} is damaged; set it with sluice consumer --reset",
        each.name, each.position.partition));
  }
}

Outcome<> run(const VerifyOptions& options) {
  ReportingStream stream = SLUICE_TRY(ReportingStream::for_reading(options.stream));
  const Verification found = SLUICE_TRY(verify_with_progress(*stream));
  warn_of_damaged_positions(*stream);
  stream.print_new_notices();
  for (const std::string& warning : found.warnings) warn(warning);

  std::string report;
  std::uint64_t lost_records = 0;
  for (const Verification::Damage& damage : found.damage) {
    report +=
        fmt::format("damaged: {}, in {}\n", describe(damage.loss), printable(damage.file.native()));
    lost_records += damage.loss.records;
  }
  report += fmt::format("{} intact, {} checked{}\n", counted(found.records, "record"),
                        format_size(found.bytes), found.damage.empty() ? ", no damage" : "");
  Outcome<> printed = print(std::move(report));
  if (found.damage.empty()) return printed;
  return fail(
      "{} is damaged: {} cannot be read; restore it from a backup, or read the rest with sluice "
      "read --skip-damaged",
      options.stream, counted(lost_records, "record"));
}

}  // namespace

Command verify_command() {
  return make_command<VerifyOptions>("verify", "Check every stored byte, changing nothing",
                                     "events", declare_flags, run);
}

}  // namespace sluice::cli
