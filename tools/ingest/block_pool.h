#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "ingest/block_parser.h"

namespace sluice::cli {

// Parses blocks on several threads, the caller's among them, and hands them back in order.
class BlockPool {
 public:
  using MakeParser = std::function<std::unique_ptr<BlockParser>()>;

  BlockPool(std::size_t thread_count, const MakeParser& make_parser);

  std::size_t size() const { return jobs_.size(); }
  void push(std::unique_ptr<Block> block);
  // The oldest, once it is parsed. Null if the caller has parsed another block instead of waiting.
  std::unique_ptr<Block> pop_or_help();
  // All of them, oldest first, parsed or not.
  std::vector<std::unique_ptr<Block>> take_back();

 private:
  struct Job {
    std::unique_ptr<Block> block;
    bool is_done = false;
  };

  void parse_next(std::unique_lock<std::mutex>& lock, BlockParser& parser);

  std::unique_ptr<BlockParser> callers_parser_;
  std::mutex mutex_;
  std::condition_variable_any pushed_;
  std::condition_variable done_;
  std::deque<Job> jobs_;        // Only the caller adds and removes.
  std::deque<Job*> not_begun_;  // The last of those.
  std::vector<std::jthread> threads_;
};

}  // namespace sluice::cli
