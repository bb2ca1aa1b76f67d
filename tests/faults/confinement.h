// Ways for a process to make its own host hostile. None can be undone, and each holds for the
// threads that the caller starts afterwards. They throw if they fail.
#pragma once

#include <cstdint>

namespace sluice::test {

// These have system calls fail with `error_number`, by a seccomp filter.
void refuse_call(long call, int error_number);
void refuse_call_on(long call, int descriptor, int error_number);
// Both openat and fcntl(F_SETFL), if they are given any of `flags`.
void refuse_open_flags(std::uint32_t flags, int error_number);

// Does nothing unless the process is root.
void become_nobody();

// Throws unless a system call returned 0.
void check_call(int result, const char* what);

}  // namespace sluice::test
