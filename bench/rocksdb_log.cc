// RocksDB used as a log, for bench/peers: rising keys, large batches that are each synced, and
// neither compression nor compaction. The clock stops at the last sync of its write-ahead log,
// however many memtables are then unflushed.
#if __has_include(<rocksdb/c.h>)  // The linter reads this file even where it is not built.

#include <rocksdb/c.h>
#include <rocksdb/version.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <future>
#include <iostream>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

template <typename T>
auto owned(T* handle, void (*destroy)(T*)) {
  return std::unique_ptr<T, void (*)(T*)>(handle, destroy);
}

void check(const char* error) {
  if (error != nullptr) throw std::runtime_error(error);
}

auto open_log(const char* path, bool vector_memtable, std::uint64_t memtable_bytes) {
  const auto options = owned(rocksdb_options_create(), rocksdb_options_destroy);
  rocksdb_options_set_create_if_missing(options.get(), 1);
  rocksdb_options_set_error_if_exists(options.get(), 1);
  rocksdb_options_set_compression(options.get(), rocksdb_no_compression);
  rocksdb_options_set_disable_auto_compactions(options.get(), 1);
  rocksdb_options_set_write_buffer_size(options.get(), memtable_bytes);
  rocksdb_options_set_max_write_buffer_number(options.get(), 8);
  if (vector_memtable) {
    rocksdb_options_set_memtable_vector_rep(options.get());
    rocksdb_options_set_allow_concurrent_memtable_write(options.get(), 0);
  }
  rocksdb_options_set_enable_pipelined_write(options.get(), 1);
  char* error = nullptr;
  auto log = owned(rocksdb_open(options.get(), path, &error), rocksdb_close);
  check(error);
  return log;
}

// Takes keys from `next_key` until it reaches `records`.
void append(rocksdb_t* log, std::atomic<std::uint64_t>& next_key, std::uint64_t records,
            const std::string& body, std::uint64_t batch_bytes) {
  const auto options = owned(rocksdb_writeoptions_create(), rocksdb_writeoptions_destroy);
  rocksdb_writeoptions_set_sync(options.get(), 1);
  const auto batch = owned(rocksdb_writebatch_create(), rocksdb_writebatch_destroy);
  const std::uint64_t batch_records = std::max<std::uint64_t>(1, batch_bytes / body.size());
  for (std::uint64_t first = 0; (first = next_key.fetch_add(batch_records)) < records;) {
    rocksdb_writebatch_clear(batch.get());
    for (std::uint64_t key = first; key < std::min(first + batch_records, records); ++key) {
      const std::uint64_t sorted_key = std::byteswap(key);
      rocksdb_writebatch_put(batch.get(), reinterpret_cast<const char*>(&sorted_key),
                             sizeof sorted_key, body.data(), body.size());
    }
    char* error = nullptr;
    rocksdb_write(log, options.get(), batch.get(), &error);
    check(error);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const auto number = [&](int at) { return argc == 8 ? std::stoull(argv[at]) : 0; };
  const std::uint64_t records = number(2);
  std::string body(number(3), '\0');
  const std::uint64_t thread_count = number(6);
  const std::uint64_t batch_bytes = number(7) << 20;
  if (records == 0 || body.empty() || thread_count == 0) {
    std::fputs(
        "usage: sluice-rocksdb-log DIR RECORDS BYTES skiplist|vector MEMTABLE_MIB THREADS "
        "BATCH_MIB\n",
        stderr);
    return 2;
  }
  std::ranges::generate(
      body, [random = std::minstd_rand()]() mutable { return static_cast<char>(random()); });
  const auto log = open_log(argv[1], std::string(argv[4]) == "vector", number(5) << 20);

  const auto start = std::chrono::steady_clock::now();
  std::atomic<std::uint64_t> next_key = 0;
  std::vector<std::future<void>> threads(thread_count);
  for (auto& thread : threads) {
    thread = std::async(std::launch::async,
                        [&] { append(log.get(), next_key, records, body, batch_bytes); });
  }
  for (auto& thread : threads) thread.get();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  if (rocksdb_get_latest_sequence_number(log.get()) != records) check("records are missing");
  std::cout << R"({"version":")" << ROCKSDB_MAJOR << '.' << ROCKSDB_MINOR << '.' << ROCKSDB_PATCH
            << R"(","mb_per_second":)"
            << static_cast<double>(records * body.size()) / 1e6 / elapsed.count() << "}\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << "sluice-rocksdb-log: " << error.what() << '\n';
  return 1;
}

#endif
