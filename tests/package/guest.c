// A host that looks at itself before Sluice is loaded, and again while two engines work in it.
#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/c_api/support.h"

struct Host {
  void (*handlers[NSIG])(int);
  sigset_t blocked;
  cpu_set_t cpus;
  struct rlimit limits[RLIM_NLIMITS];
};

static struct Host before_loading;

static void observe(struct Host* host) {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action = {0};
    sigaction(number, NULL, &action);  // Fails for the C library's own two.
    host->handlers[number] = action.sa_handler;
  }
  CHECK(pthread_sigmask(SIG_BLOCK, NULL, &host->blocked) == 0);
  CHECK(sched_getaffinity(0, sizeof host->cpus, &host->cpus) == 0);
  for (int limit = 0; limit < RLIM_NLIMITS; ++limit) getrlimit(limit, &host->limits[limit]);
}

static void observe_first(void) { observe(&before_loading); }

// Runs before the constructors of this program and of every library.
__attribute__((used, section(".preinit_array"))) static void (*const preinit)(void) = observe_first;

static void check_unchanged(void) {
  struct Host now = {0};
  observe(&now);
  for (int number = 1; number < NSIG; ++number) {
    CHECK(now.handlers[number] == before_loading.handlers[number]);
    CHECK(sigismember(&now.blocked, number) == sigismember(&before_loading.blocked, number));
  }
  CHECK(CPU_EQUAL(&now.cpus, &before_loading.cpus));
  CHECK(memcmp(now.limits, before_loading.limits, sizeof now.limits) == 0);
}

static void check_defined_in(const char* symbol, const char* library) {
#ifdef SLUICE_SANITIZED
  library = "_guest";  // Clang links a sanitizer, with its allocator, into the program.
#endif
  Dl_info place;
  CHECK(dladdr(dlsym(RTLD_DEFAULT, symbol), &place) != 0);
  CHECK(strstr(place.dli_fname, library) != NULL);
}

// If a thread of the engine could take this signal, it would end the process.
static void check_signal_comes_here(void) {
  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  CHECK(pthread_sigmask(SIG_BLOCK, &signals, &before) == 0 && kill(getpid(), SIGUSR1) == 0);
  CHECK(sigwaitinfo(&signals, NULL) == SIGUSR1 && pthread_sigmask(SIG_SETMASK, &before, NULL) == 0);
}

int main(void) {
  enter_scratch();
  check_unchanged();
  sluice_engine* first = NULL;
  sluice_engine* second = NULL;
  const int32_t cpus[] = {sched_getcpu(), 1023};  // One that it lacks, for a fallback.
  OK(sluice_engine_start(NULL, &first));
  OK(sluice_engine_start(SIZED(sluice_engine_options, .cpus = cpus, .cpu_count = 2,
                               .io_backend = SLUICE_BACKEND_POSIX),
                         &second));

  // An error, a recovery, a rewrite, an expression and a wait, each of which might want to print.
  sluice_stream* written = NULL;
  sluice_stream* followed = NULL;
  OK(sluice_stream_create(first, "stream",
                          SIZED(sluice_stream_config, .compression = SLUICE_COMPRESSION_ZSTD),
                          &written));
  append_letters(written, "abc");
  FAILS(SLUICE_IN_USE, "stream", sluice_stream_open(second, "stream", 0, &followed));
  sluice_stream_free(written);
  CHECK(unlink("stream/state") == 0);
  OK(sluice_stream_open(second, "stream", 0, &written));
  OK(sluice_stream_open(first, "stream", SLUICE_OPEN_READ_ONLY, &followed));
  append_letters(written, "de");
  OK(sluice_stream_compact(written, NULL));
  sluice_reader* reader = NULL;
  sluice_slice* slice = NULL;
  OK(sluice_reader_new(followed, SIZED(sluice_reader_options, .where = "a = 1 OR @key > 'b'"),
                       &reader));
  CHECK_TEXT(drain(reader), "cde");
  OK(sluice_reader_next(reader, 1000000, &slice));

  check_unchanged();
  check_signal_comes_here();
  check_defined_in("malloc", "libc.so");
  check_defined_in("free", "libc.so");
  check_defined_in("_Znwm", "libstdc++.so");  // operator new

  sluice_slice_free(slice);
  sluice_reader_free(reader);
  sluice_stream_free(followed);
  sluice_engine_free(first);
  append_letters(written, "f");  // One engine outlives the other.
  sluice_stream_free(written);
  sluice_engine_free(second);
  check_unchanged();
  remove_scratch();
  return 0;
}
