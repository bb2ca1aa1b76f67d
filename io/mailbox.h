#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "io/insist.h"

namespace sluice::io {

// A lock-free queue whose items are taken all at once, in the order they were pushed.
// Threads: any number of callers at once. Every operation is sequentially consistent, so "push,
// then check a flag" on one thread and "set the flag, then drain" on another never both miss.
template <typename T>
class Mailbox {
 public:
  Mailbox() = default;
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox() {
    drain([](const T&) {});
  }

  void push(T item) noexcept {
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): insist handles it.
    Node* const node = insist([&] { return new Node{std::move(item), newest_.load()}; });
    while (!newest_.compare_exchange_weak(node->next, node)) {
    }
  }

  bool empty() const { return newest_.load() == nullptr; }

  // Items that are pushed meanwhile, even by `take`, wait for the next call. It must not throw.
  template <typename Take>
  void drain(Take take) {
    if (empty()) return;
    Node* oldest = nullptr;
    for (Node* node = newest_.exchange(nullptr); node != nullptr;) {
      Node* const older = std::exchange(node->next, oldest);
      oldest = std::exchange(node, older);
    }
    while (oldest != nullptr) {
      const std::unique_ptr<Node> node(std::exchange(oldest, oldest->next));
      take(std::move(node->item));
    }
  }

 private:
  struct Node {
    T item;
    Node* next;
  };
  std::atomic<Node*> newest_ = nullptr;
};

}  // namespace sluice::io
