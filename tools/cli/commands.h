// The commands. Each has a file of its name, which declares its flags and runs it.
#pragma once

#include "cli/command.h"

namespace sluice::cli {

Command create_command();
Command append_command();
Command read_command();
Command copy_command();
Command consumer_command();
Command info_command();
Command tags_command();
Command verify_command();
Command list_command();
Command alter_command();
Command trim_command();
Command truncate_command();
Command compact_command();
Command erase_command();
Command archive_command();
Command backup_command();
Command restore_command();
Command delete_command();
Command perf_command();
Command serve_command();
Command user_command();
Command cluster_command();

// All of them, in the order of the help.
Program sluice_program();

}  // namespace sluice::cli
