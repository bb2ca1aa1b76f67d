#include "cli/commands.h"

namespace sluice::cli {

Program sluice_program() {
  return {.summary = "Sluice keeps streams of records, and replays them by tag and time.",
          .examples = {"sluice append events cases.jsonl --tag region --time occurred_at",
                       "sluice read events --tag region:APAC --since 2026-11-01"},
          .commands = {create_command(),   append_command(), read_command(),    copy_command(),
                       consumer_command(), info_command(),   tags_command(),    verify_command(),
                       list_command(),     alter_command(),  trim_command(),    truncate_command(),
                       compact_command(),  erase_command(),  archive_command(), backup_command(),
                       restore_command(),  delete_command(), perf_command(),    serve_command(),
                       user_command(),     cluster_command()}};
}

}  // namespace sluice::cli
