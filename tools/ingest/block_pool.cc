#include "ingest/block_pool.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

namespace sluice::cli {

BlockPool::BlockPool(std::size_t thread_count, const MakeParser& make_parser)
    : callers_parser_(make_parser()) {
  while (threads_.size() + 1 < thread_count) {
    threads_.emplace_back([this, parser = make_parser()](const std::stop_token& stop) {
      ::pthread_setname_np(::pthread_self(), "sluice-parse");
      std::unique_lock lock(mutex_);
      while (pushed_.wait(lock, stop, [&] { return !not_begun_.empty(); })) {
        parse_next(lock, *parser);
      }
    });
  }
}

void BlockPool::push(std::unique_ptr<Block> block) {
  {
    const std::scoped_lock lock(mutex_);
    not_begun_.push_back(&jobs_.emplace_back(std::move(block)));
  }
  pushed_.notify_one();
}

void BlockPool::parse_next(std::unique_lock<std::mutex>& lock, BlockParser& parser) {
  Job& job = *not_begun_.front();
  not_begun_.pop_front();
  lock.unlock();
  parser.parse(*job.block);
  lock.lock();
  job.is_done = true;
  done_.notify_one();
}

std::unique_ptr<Block> BlockPool::pop_or_help() {
  std::unique_lock lock(mutex_);
  if (!jobs_.front().is_done && !not_begun_.empty()) {
    parse_next(lock, *callers_parser_);
    return nullptr;
  }
  done_.wait(lock, [&] { return jobs_.front().is_done; });
  std::unique_ptr<Block> block = std::move(jobs_.front().block);
  jobs_.pop_front();
  return block;
}

std::vector<std::unique_ptr<Block>> BlockPool::take_back() {
  std::unique_lock lock(mutex_);
  for (Job* job : std::exchange(not_begun_, {})) job->is_done = true;
  done_.wait(lock, [&] { return std::ranges::all_of(jobs_, &Job::is_done); });
  std::vector<std::unique_ptr<Block>> blocks;
  for (; !jobs_.empty(); jobs_.pop_front()) blocks.push_back(std::move(jobs_.front().block));
  return blocks;
}

}  // namespace sluice::cli
