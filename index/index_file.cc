#include "index/index_file.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "io/bytes.h"
#include "io/checksum.h"
#include "io/envelope.h"

namespace sluice::index {
namespace {

constexpr io::EnvelopeKind kIndexKind{"SLUICEix"};
constexpr std::uint64_t kPageMagic = 0x6770'4543'4955'4c53;       // "SLUICEpg"
constexpr std::uint64_t kDirectoryMagic = 0x7264'4543'4955'4c53;  // "SLUICEdr"
constexpr std::uint64_t kMaxPageBytes = std::uint64_t{256} << 20;

struct PageHeader {
  std::uint64_t checksum;  // Of the rest of this and the body.
  std::uint64_t magic;
  Boundary start;
  Summary summary;
  Page::Counts counts;
};

// The last bytes of the file. The directory before it is a checksum and then the entries.
struct Footer {
  std::uint64_t page_count;
  std::uint64_t magic;
};

static_assert(sizeof(PageHeader) == 128 && sizeof(DirectoryEntry) == 80 &&
                  kFirstPagePosition == io::kEnvelopeBytes + sizeof(Generation),
              "the stored format changed");

// What the device cannot read is absent, like whatever else fails a check.
io::Result<std::string> read_bytes(io::File& file, std::uint64_t position, std::size_t size_bytes) {
  io::Result<std::string> bytes = file.read_string(position, size_bytes);
  if (!bytes && bytes.error().number == EIO) return "";
  return bytes;
}

bool leads_on(std::span<const DirectoryEntry> entries, Boundary start, std::uint64_t end_position) {
  std::uint64_t position = kFirstPagePosition;
  for (const DirectoryEntry& entry : entries) {
    const Boundary end = entry.summary.end;
    if (entry.end_position <= position || end.offset <= start.offset ||
        end.position <= start.position) {
      return false;
    }
    position = entry.end_position;
    start = end;
  }
  return position == end_position;
}

}  // namespace

std::string encode_header(Generation generation) {
  return io::wrap(kIndexKind, io::bytes_of(generation));
}

void encode_page(const Page& page, Generation generation, std::string& to) {
  const std::size_t begin = to.size();
  to += io::bytes_of(PageHeader{0, kPageMagic, page.start(), page.summary(), page.counts()});
  page.write_body(to);
  io::seal(to.data() + begin, to.size() - begin, std::to_underlying(generation));
}

void encode_directory(std::span<const DirectoryEntry> entries, Generation generation,
                      std::string& to) {
  const std::size_t begin = to.size();
  to += io::bytes_of(std::uint64_t{0});
  to += io::bytes_of(entries);
  to += io::bytes_of(Footer{entries.size(), kDirectoryMagic});
  io::seal(to.data() + begin, to.size() - begin, std::to_underlying(generation));
}

io::Result<bool> has_valid_header(io::File& file, Generation generation) {
  const std::string bytes = SLUICE_TRY(read_bytes(file, 0, kFirstPagePosition));
  return io::unwrap(kIndexKind, bytes).value_or("") == io::bytes_of(generation);
}

io::Result<std::optional<std::uint64_t>> read_page(io::File& file, Generation generation,
                                                   std::uint64_t position, Boundary start,
                                                   std::uint64_t size_hint_bytes, Page& into) {
  std::string bytes = SLUICE_TRY(
      read_bytes(file, position,
                 std::clamp<std::uint64_t>(size_hint_bytes, sizeof(PageHeader), kMaxPageBytes)));
  const auto header = io::ByteReader(bytes).take<PageHeader>();
  const std::uint64_t size_bytes = sizeof header + header.counts.body_bytes();
  if (header.magic != kPageMagic || header.start != start || size_bytes > kMaxPageBytes) {
    return std::nullopt;
  }
  if (size_bytes > bytes.size()) {
    if (position + size_bytes > SLUICE_TRY(file.size_bytes())) return std::nullopt;
    bytes += SLUICE_TRY(read_bytes(file, position + bytes.size(), size_bytes - bytes.size()));
  }
  const std::string_view stored = std::string_view(bytes).substr(0, size_bytes);
  if (!io::is_sealed(stored, std::to_underlying(generation)) ||
      !into.read_body(start, header.summary, header.counts, stored.substr(sizeof header))) {
    return std::nullopt;
  }
  return position + size_bytes;
}

io::Result<std::optional<std::vector<DirectoryEntry>>> read_directory(io::File& file,
                                                                      Generation generation,
                                                                      Boundary start) {
  constexpr std::uint64_t kFixedBytes = sizeof(std::uint64_t) + sizeof(Footer);
  const std::uint64_t file_bytes = SLUICE_TRY(file.size_bytes());
  if (file_bytes < kFirstPagePosition + kFixedBytes) return std::nullopt;
  const auto footer =
      io::ByteReader(SLUICE_TRY(read_bytes(file, file_bytes - sizeof(Footer), sizeof(Footer))))
          .take<Footer>();
  const std::uint64_t room_bytes = std::min(file_bytes - kFixedBytes, kMaxPageBytes);
  if (footer.magic != kDirectoryMagic || footer.page_count > room_bytes / sizeof(DirectoryEntry)) {
    return std::nullopt;
  }

  const std::uint64_t size_bytes = kFixedBytes + footer.page_count * sizeof(DirectoryEntry);
  const std::string bytes = SLUICE_TRY(read_bytes(file, file_bytes - size_bytes, size_bytes));
  if (!io::is_sealed(bytes, std::to_underlying(generation))) return std::nullopt;
  io::ByteReader reader(std::string_view(bytes).substr(sizeof(std::uint64_t)));
  std::vector<DirectoryEntry> entries(footer.page_count);
  for (DirectoryEntry& entry : entries) entry = reader.take<DirectoryEntry>();
  if (!reader.ok() || !leads_on(entries, start, file_bytes - size_bytes)) return std::nullopt;
  return entries;
}

}  // namespace sluice::index
