pkg_check_modules(liburing REQUIRED IMPORTED_TARGET liburing)

add_library(sluice_io STATIC
  acceptor.cc
  buffer_pool.cc
  checksum.cc
  directory_watcher.cc
  disk.cc
  envelope.cc
  event.cc
  linux_disk.cc
  local_socket.cc
  posix_queue.cc
  process_limits.cc
  queue.cc
  task_pool.cc
  thread_runtime.cc
  thread_worker.cc
  uring_queue.cc)
target_include_directories(sluice_io PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(sluice_io PRIVATE PkgConfig::liburing PkgConfig::xxhash PUBLIC Threads::Threads)

# Some builds of xxHash pick AVX2 or AVX-512 at run time.
include(CheckCXXSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::xxhash)
check_cxx_symbol_exists(XXH3_64bits_withSeed_dispatch xxh_x86dispatch.h SLUICE_XXHASH_DISPATCHES)
if(SLUICE_XXHASH_DISPATCHES)
  set_source_files_properties(checksum.cc PROPERTIES COMPILE_DEFINITIONS SLUICE_XXHASH_DISPATCHES)
endif()
