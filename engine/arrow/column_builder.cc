#include "engine/arrow/column_builder.h"

#include <array>
#include <utility>

namespace sluice::engine {
namespace {

// The private data of a schema or an array. A consumer may move a child out and release it later,
// so each node owns its own memory, and releases the children that are still there.
template <typename Node>
struct ArrowOwner {
  explicit ArrowOwner(std::size_t child_count) : children(child_count) {
    for (Node& child : children) child_pointers.push_back(&child);
  }
  ArrowOwner(const ArrowOwner&) = delete;
  ArrowOwner& operator=(const ArrowOwner&) = delete;
  virtual ~ArrowOwner() {
    for (Node& child : children) {
      if (child.release) child.release(&child);
    }
  }

  static void give(std::unique_ptr<ArrowOwner> owner, Node node, Node& out) {
    node.n_children = static_cast<std::int64_t>(owner->children.size());
    node.children = owner->child_pointers.data();
    node.release = [](Node* self) {
      delete static_cast<ArrowOwner*>(self->private_data);
      self->release = nullptr;
    };
    node.private_data = owner.release();
    out = node;
  }

  std::vector<Node> children;
  std::vector<Node*> child_pointers;
};

struct SchemaOwner : ArrowOwner<ArrowSchema> {
  using ArrowOwner::ArrowOwner;
  std::string name;
};

struct ArrayOwner : ArrowOwner<ArrowArray> {
  using ArrowOwner::ArrowOwner;
  std::vector<std::uint8_t> validity;
  std::vector<std::int32_t> ends;
  std::string data;
  std::array<const void*, 3> buffers{};
};

void export_column_schema(const ColumnShape& shape, ArrowSchema& out) {
  constexpr std::array kFormats{"b", "i", "l", "g", "tsn:UTC", "u", "z"};
  auto owner = std::make_unique<SchemaOwner>(shape.is_list ? 1 : 0);
  owner->name = shape.name;
  if (shape.is_list) {
    export_column_schema({.name = "item", .type = shape.type, .is_nullable = true},
                         owner->children.front());
  }
  const ArrowSchema schema{
      .format = shape.is_list ? "+l" : kFormats[std::to_underlying(shape.type)],
      .name = owner->name.c_str(),
      .flags = shape.is_nullable ? ARROW_FLAG_NULLABLE : 0};
  SchemaOwner::give(std::move(owner), schema, out);
}

bool has_ends(ArrowType type) { return type == ArrowType::kText || type == ArrowType::kBinary; }

// Also keeps a string's bytes on the heap, where they are aligned for any number.
constexpr std::size_t kMinDataBytes = 64;

}  // namespace

ColumnBuilder::ColumnBuilder(const ColumnShape& shape) : type_(shape.type) {
  data_.reserve(kMinDataBytes);
  if (shape.is_list) items_ = std::make_unique<ColumnBuilder>(ColumnShape{.type = shape.type});
}

void ColumnBuilder::add_null() {
  null_rows_.push_back(rows_);
  if (type_ == ArrowType::kBoolean) {
    add_boolean(false);
  } else if (has_ends(type_)) {
    add_bytes({});
  } else {
    add_number(std::int64_t{0});
  }
}

void ColumnBuilder::add_boolean(bool value) {
  if (rows_ % 8 == 0) data_ += '\0';
  if (value) data_.back() = static_cast<char>(data_.back() | 1 << rows_ % 8);
  ++rows_;
}

void ColumnBuilder::export_to(ArrowArray& out) {
  auto owner = std::make_unique<ArrayOwner>(items_ ? 1 : 0);
  if (items_) items_->export_to(owner->children.front());
  if (!null_rows_.empty()) owner->validity.assign((rows_ + 7) / 8, 0xFF);
  for (const std::size_t row : null_rows_) {
    owner->validity[row / 8] &= static_cast<std::uint8_t>(~(1U << row % 8));
  }
  owner->data.reserve(kMinDataBytes + data_.size() / 8 * 9);
  owner->data.swap(data_);
  owner->ends.reserve(ends_.size() / 8 * 9 + 1);
  owner->ends.push_back(0);
  owner->ends.swap(ends_);

  const void* const data = owner->data.data();
  const bool is_ragged = items_ || has_ends(type_);
  owner->buffers = {null_rows_.empty() ? nullptr : owner->validity.data(),
                    is_ragged ? owner->ends.data() : data, data};
  const ArrowArray array{.length = static_cast<std::int64_t>(std::exchange(rows_, 0)),
                         .null_count = static_cast<std::int64_t>(null_rows_.size()),
                         .n_buffers = is_ragged && !items_ ? 3 : 2,
                         .buffers = owner->buffers.data()};
  null_rows_.clear();
  ArrayOwner::give(std::move(owner), array, out);
}

void export_schema(std::span<const ColumnShape> shapes, ArrowSchema& out) {
  auto owner = std::make_unique<SchemaOwner>(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i)
    export_column_schema(shapes[i], owner->children[i]);
  SchemaOwner::give(std::move(owner), {.format = "+s", .name = ""}, out);
}

void export_batch(std::span<ColumnBuilder> columns, std::size_t rows, ArrowArray& out) {
  auto owner = std::make_unique<ArrayOwner>(columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) columns[i].export_to(owner->children[i]);
  const ArrowArray array{
      .length = static_cast<std::int64_t>(rows), .n_buffers = 1, .buffers = owner->buffers.data()};
  ArrayOwner::give(std::move(owner), array, out);
}

}  // namespace sluice::engine
