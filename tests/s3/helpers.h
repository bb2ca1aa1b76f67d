// What the tests of the S3 store share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>

#include "sluice/s3.h"
#include "tests/s3/mock.h"

namespace sluice::test {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Store = std::shared_ptr<ObjectStore>;

inline constexpr std::size_t kMebibyte = 1 << 20;

MATCHER(succeeds, "") {
  if (!arg) *result_listener << arg.error().message;
  return arg.has_value();
}

MATCHER_P2(fails_with, code, words, "") {
  if (arg) return false;
  const std::string& message = arg.error().message;
  *result_listener << static_cast<int>(arg.error().code) << ": " << message;
  return arg.error().code == code && message.contains(words) && !message.contains('\n');
}

template <typename T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return std::move(result).value();
}

inline Store store_of(const Mock& mock) {
  return must(s3::open_with("s3://bucket/p", mock.options()));
}

inline Result<> put(const Store& store, std::string_view key, std::string_view bytes,
                    const std::stop_token& stop = {}) {
  const auto source = [&](std::uint64_t position, std::span<char> into) -> Result<> {
    bytes.copy(into.data(), into.size(), position);
    return {};
  };
  return store->put(key, bytes.size(), source, stop);
}

inline Result<std::string> get(const Store& store, std::string_view key, std::uint64_t position,
                               std::size_t size_bytes, const std::stop_token& stop = {}) {
  std::string bytes(size_bytes, '?');
  const Result<std::size_t> read_bytes = store->get(key, position, bytes, stop);
  if (!read_bytes) return std::unexpected(read_bytes.error());
  bytes.resize(*read_bytes);
  return bytes;
}

// Bytes in which a misplaced piece shows.
inline std::string patterned(std::size_t size_bytes) {
  std::string bytes;
  while (bytes.size() < size_bytes) bytes += std::to_string(bytes.size()) + std::string(90, '.');
  bytes.resize(size_bytes);
  return bytes;
}

// Requests a stop once the mock has heard so many requests.
class Stopper {
 public:
  Stopper(const Mock& mock, std::size_t requests)
      : thread_([this, &mock, requests](const std::stop_token& abandoned) {
          while (mock.lines().size() < requests && !abandoned.stop_requested()) {
            std::this_thread::sleep_for(std::chrono::milliseconds(5));
          }
          source_.request_stop();
        }) {}

  std::stop_token token() const { return source_.get_token(); }

 private:
  std::stop_source source_;
  std::jthread thread_;
};

// A new directory, removed with all it holds. These tests do not link the engine's helpers.
class Folder {
 public:
  Folder() : path_(std::filesystem::temp_directory_path() / "sluice-test-XXXXXX") {
    if (!::mkdtemp(path_.data())) throw std::runtime_error("cannot make " + path_);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string write(const std::string& name, std::string_view text) const {
    const std::filesystem::path file = path_ + '/' + name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << text;
    return file;
  }

 private:
  std::string path_;
};

// Stands in for all of the process's variables while it lasts.
class Environment {
 public:
  explicit Environment(std::vector<std::string> settings) : settings_(std::move(settings)) {
    for (std::string& setting : settings_) pointers_.push_back(setting.data());
    pointers_.push_back(nullptr);
    environ = pointers_.data();
  }
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment() { environ = before_; }

 private:
  char** before_ = environ;
  std::vector<std::string> settings_;
  std::vector<char*> pointers_;
};

}  // namespace sluice::test
