#include "tests/faults/confinement.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <system_error>
#include <vector>

namespace sluice::test {
namespace {

constexpr sock_filter kLoadCall{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)};

constexpr sock_filter load_argument(std::uint32_t number) {
  return {BPF_LD | BPF_W | BPF_ABS, 0, 0, std::uint32_t{offsetof(seccomp_data, args)} + 8 * number};
}
constexpr sock_filter must_equal(long value) {
  return {BPF_JMP | BPF_JEQ | BPF_K, 0, 0, static_cast<std::uint32_t>(value)};
}
constexpr sock_filter must_have(std::uint32_t bits) {
  return {BPF_JMP | BPF_JSET | BPF_K, 0, 0, bits};
}

// Refuses the calls that pass every test among `steps`.
void refuse(std::vector<sock_filter> steps, int error_number) {
  for (std::size_t at = 0; at < steps.size(); ++at) {
    if (BPF_CLASS(steps[at].code) != BPF_JMP) continue;
    steps[at].jf = static_cast<std::uint8_t>(steps.size() - at);  // To the last, which allows.
  }
  steps.push_back(
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | static_cast<std::uint32_t>(error_number)});
  steps.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW});
  const sock_fprog program{static_cast<unsigned short>(steps.size()), steps.data()};
  check_call(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up new privileges");
  check_call(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "add a seccomp filter");
}

}  // namespace

void refuse_call(long call, int error_number) {
  refuse({kLoadCall, must_equal(call)}, error_number);
}

void refuse_call_on(long call, int descriptor, int error_number) {
  refuse({kLoadCall, must_equal(call), load_argument(0), must_equal(descriptor)}, error_number);
}

void refuse_open_flags(std::uint32_t flags, int error_number) {
  refuse({kLoadCall, must_equal(SYS_openat), load_argument(2), must_have(flags)}, error_number);
  refuse({kLoadCall, must_equal(SYS_fcntl), load_argument(1), must_equal(F_SETFL), load_argument(2),
          must_have(flags)},
         error_number);
}

void become_nobody() {
  constexpr uid_t kNobody = 65534;
  if (::geteuid() != 0) return;
  check_call(::setgroups(0, nullptr), "setgroups");
  check_call(::setgid(kNobody), "setgid");
  check_call(::setuid(kNobody), "setuid");
  // The change of user cleared this, and LeakSanitizer needs it.
  check_call(::prctl(PR_SET_DUMPABLE, 1), "become dumpable");
}

void check_call(int result, const char* what) {
  if (result != 0) throw std::system_error(errno, std::generic_category(), what);
}

}  // namespace sluice::test
