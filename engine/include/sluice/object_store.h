// Where an archive keeps its objects. The engine has a store for file:// URLs, <sluice/s3.h> has
// one for s3://, and a host can add its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/error.h"

namespace sluice {

// Keys are relative to the store's URL. They have only letters, digits and "-./", and the engine
// never puts two contents under one key.
//
// Each call blocks, makes its own retries, and fails with kUnavailable if the store cannot be
// reached. Once `stop` is requested, it should soon fail with kClosed. A put or a remove that has
// failed may still take effect, even later. One that has succeeded shows in every later call.
// Threads: any number of callers at once.
class ObjectStore {
 public:
  struct Object {
    std::string key;
    std::uint64_t size_bytes = 0;
    friend bool operator==(const Object&, const Object&) = default;
  };

  // Fills `into` with the object's bytes from a position on. It may pause, to limit the rate.
  using Source = std::function<Result<>(std::uint64_t position, std::span<char> into)>;

  ObjectStore() = default;
  ObjectStore(const ObjectStore&) = delete;
  ObjectStore& operator=(const ObjectStore&) = delete;
  virtual ~ObjectStore() = default;

  // The object appears whole or not at all. Success means that it is durable, and that a checksum
  // or a comparison has shown it to be what `source` gave.
  virtual Result<> put(std::string_view key, std::uint64_t size_bytes, const Source& source,
                       const std::stop_token& stop) = 0;
  // Returns how much it read, which is less than asked only at the object's end. Fails with
  // kNotFound if the object is missing, and for no other reason.
  virtual Result<std::size_t> get(std::string_view key, std::uint64_t position,
                                  std::span<char> into, const std::stop_token& stop) = 0;
  // All whose keys begin with `prefix`, in any order.
  virtual Result<std::vector<Object>> list(std::string_view prefix,
                                           const std::stop_token& stop) = 0;
  // Succeeds if there is no such object.
  virtual Result<> remove(std::string_view key, const std::stop_token& stop) = 0;
  // Frees what puts that were cut short have left, for keys that begin with `prefix`.
  virtual Result<> discard_unfinished(std::string_view prefix, const std::stop_token& stop) = 0;
};

// Is given a StreamConfig::archive. It need not contact the store.
using OpenStore = std::function<Result<std::shared_ptr<ObjectStore>>(std::string_view url)>;

}  // namespace sluice

// What the C API knows of an OpenStore.
struct sluice_stores {  // NOLINT(readability-identifier-naming)
  sluice::OpenStore open;
};
