#include "index/index_file.h"

#include <algorithm>
#include <utility>

#include "io/checksum.h"
#include "io/envelope.h"
#include "io/support/bytes.h"

namespace sluice::index {
namespace {

constexpr io::EnvelopeKind kIndexKind{"SLUICEix"};
constexpr std::uint64_t kDirectoryMagic = 0x3264'4543'4955'4c53;          // "SLUICEd2"
constexpr std::uint64_t kVersion1DirectoryMagic = 0x7264'4543'4955'4c53;  // "SLUICEdr"
constexpr std::uint64_t kVersion1EntryBytes = sizeof(Summary) + sizeof(std::uint64_t);
constexpr std::uint64_t kUsualDirectoryBytes = std::uint64_t{8} << 10;
constexpr std::uint64_t kMaxDirectoryBytes = std::uint64_t{256} << 20;

// The last bytes of the file. The directory before it is a checksum and then the entries: each
// page's outline, and where it ends in the file.
struct Footer {
  std::uint64_t entry_bytes;  // In version 1, the count of entries.
  std::uint64_t magic;
};

static_assert(kFirstPagePosition == io::kEnvelopeBytes + sizeof(Generation),
              "the stored format changed");

// Version 1 has a summary in place of the outline.
StoredPage take_version_1_entry(io::ByteReader& reader, Generation generation,
                                std::uint64_t position, Boundary start) {
  StoredPage page{generation, position, 0, start, reader.take<Summary>(), StoredPage::kVersion1};
  page.summary.flags |= Summary::kHasOldEntries;
  if (reader.rest().size() > sizeof(std::uint64_t)) page.flags |= StoredPage::kFull;
  return page;
}

}  // namespace

std::string encode_header(Generation generation) {
  return io::wrap(kIndexKind, io::bytes_of(generation));
}

void encode_directory(const Directory& pages, Generation generation, std::string& to) {
  std::string entries;
  for (const auto& page : pages) {
    page->encode_outline(entries);
    entries += io::bytes_of(page->end_position);
  }
  const std::size_t begin = to.size();
  to.append(sizeof(std::uint64_t), '\0') += entries;
  to += io::bytes_of(Footer{entries.size(), kDirectoryMagic});
  io::seal(to.data() + begin, to.size() - begin, std::to_underlying(generation));
}

io::Result<bool> has_valid_header(io::File& file, Generation generation) {
  const std::string bytes = SLUICE_TRY(read_index_bytes(file, 0, kFirstPagePosition));
  return io::unwrap(kIndexKind, bytes).value_or("") == io::bytes_of(generation);
}

io::Result<std::optional<Directory>> read_directory(io::File& file, Generation generation,
                                                    Boundary start) {
  constexpr std::uint64_t kFixedBytes = sizeof(std::uint64_t) + sizeof(Footer);
  const std::uint64_t file_bytes = SLUICE_TRY(file.size_bytes());
  if (file_bytes < kFirstPagePosition + kFixedBytes) return std::nullopt;
  // One read, unless the directory is large. Of a remote file, only the directory is at hand.
  const std::uint64_t tail_bytes =
      file.is_remote() ? sizeof(Footer) : std::min(file_bytes, kUsualDirectoryBytes);
  std::string bytes = SLUICE_TRY(read_index_bytes(file, file_bytes - tail_bytes, tail_bytes));
  if (bytes.size() != tail_bytes) return std::nullopt;
  const auto footer = io::load<Footer>(&bytes[tail_bytes - sizeof(Footer)]);
  const bool is_version_1 = footer.magic == kVersion1DirectoryMagic;
  const std::uint64_t unit_bytes = is_version_1 ? kVersion1EntryBytes : 1;
  if ((footer.magic != kDirectoryMagic && !is_version_1) ||
      footer.entry_bytes > std::min(file_bytes - kFixedBytes, kMaxDirectoryBytes) / unit_bytes) {
    return std::nullopt;
  }
  const std::uint64_t size_bytes = kFixedBytes + footer.entry_bytes * unit_bytes;
  bytes = size_bytes <= tail_bytes
              ? bytes.substr(tail_bytes - size_bytes)
              : SLUICE_TRY(read_index_bytes(file, file_bytes - size_bytes, size_bytes));
  if (bytes.size() != size_bytes || !io::is_sealed(bytes, std::to_underlying(generation))) {
    return std::nullopt;
  }

  Directory pages;
  std::uint64_t position = kFirstPagePosition;
  io::ByteReader reader(
      std::string_view(bytes).substr(sizeof(std::uint64_t), size_bytes - kFixedBytes));
  while (!reader.empty()) {
    std::optional<StoredPage> page = is_version_1
                                         ? take_version_1_entry(reader, generation, position, start)
                                         : StoredPage::take_outline(reader, generation, position);
    const auto end_position = reader.take<std::uint64_t>();
    if (!page || end_position <= position || page->start != start ||
        page->summary.end.offset <= start.offset || page->summary.end.position <= start.position) {
      return std::nullopt;
    }
    position = page->end_position = end_position;
    start = page->summary.end;
    pages.push_back(std::make_shared<const StoredPage>(*std::move(page)));
  }
  if (position != file_bytes - size_bytes) return std::nullopt;
  return pages;
}

}  // namespace sluice::index
