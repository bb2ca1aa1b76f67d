// Arrow's layouts in memory, for the few types that an export has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/c/arrow_abi.h"

namespace sluice::engine {

enum class ArrowType { kBoolean, kInt32, kInt64, kDouble, kTime, kText, kBinary };

struct ColumnShape {
  std::string name;
  ArrowType type = ArrowType::kBinary;
  bool is_list = false;
  bool is_nullable = false;
};

// One column of one batch. Give it only values of its type.
class ColumnBuilder {
 public:
  explicit ColumnBuilder(const ColumnShape& shape);

  void add_null();
  void add_boolean(bool value);
  template <typename Number>
  void add_number(Number value) {
    data_.append(reinterpret_cast<const char*>(&value), sizeof value);
    ++rows_;
  }
  void add_bytes(std::string_view bytes) {
    ends_.push_back(static_cast<std::int32_t>(data_.append(bytes).size()));
    ++rows_;
  }
  // For a list: add a row's values to items(), and then end it.
  ColumnBuilder& items() { return *items_; }
  void end_list() {
    ends_.push_back(static_cast<std::int32_t>(items_->rows_));
    ++rows_;
  }

  std::size_t size_bytes() const {
    return data_.size() + ends_.size() * sizeof(std::int32_t) + (items_ ? items_->size_bytes() : 0);
  }
  // Hands the rows over to `out`, and starts again with room for as many.
  void export_to(ArrowArray& out);

 private:
  ArrowType type_;
  std::size_t rows_ = 0;
  std::string data_;
  std::vector<std::int32_t> ends_{0};
  std::vector<std::size_t> null_rows_;
  std::unique_ptr<ColumnBuilder> items_;
};

// Both leave `out` alone if they throw.
void export_schema(std::span<const ColumnShape> shapes, ArrowSchema& out);
void export_batch(std::span<ColumnBuilder> columns, std::size_t rows, ArrowArray& out);

}  // namespace sluice::engine
