// zlib and libzstd are called directly. libarchive would know more formats, but it holds a pipe's
// records back until 64 KiB have come, does not check gzip's CRC, and takes a damaged member for
// the end of the file.
#include "ingest/input/decoding.h"

#include <unicode/ucnv.h>
#include <zstd.h>
#include <zstd_errors.h>

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace sluice::cli {
namespace {

using namespace std::string_view_literals;

// Pumps an InputBuffer through one of the libraries.
class Converter : public ByteSource {
 public:
  Outcome<std::size_t> read(std::span<char> into) final {
    for (;;) {
      // Converting comes first: the converter may hold output back, and the input may block.
      const Step step = convert(input_.data(), into);
      input_.consume(step.consumed_bytes);
      if (step.produced_bytes > 0) return step.produced_bytes;
      if (!fault_.empty()) return fail("{}", fault_);
      if (step.consumed_bytes > 0) continue;
      const bool more = SLUICE_TRY(input_.fill());
      if (more) continue;
      if (at_boundary_ && input_.data().empty()) return 0;
      return fail("the {} data is cut short; fetch or write the file again", name_);
    }
  }

  Outcome<bool> is_quiet_until(Deadline deadline) final {
    return input_.data().empty() ? input_.is_quiet_until(deadline) : false;
  }

 protected:
  struct Step {
    std::size_t consumed_bytes = 0;
    std::size_t produced_bytes = 0;
  };

  Converter(InputBuffer input, std::string_view name) : input_(std::move(input)), name_(name) {}

  // Says whether the input may end here.
  void set_at_boundary(bool at_boundary) { at_boundary_ = at_boundary; }
  // Reported once the output that came before the fault has been delivered.
  void set_fault(std::string message) { fault_ = std::move(message); }
  void set_damaged(std::string_view cause) {
    set_fault(
        fmt::format("the {} data is damaged ({}), so even its earlier records may be wrong; fetch "
                    "or write the file again",
                    name_, cause));
  }

 private:
  virtual Step convert_intact(std::string_view from, std::span<char> into) = 0;
  Step convert(std::string_view from, std::span<char> into) {
    return fault_.empty() ? convert_intact(from, into) : Step{};
  }

  InputBuffer input_;
  std::string name_;
  std::string fault_;
  bool at_boundary_ = true;
};

class GzipConverter final : public Converter {
 public:
  explicit GzipConverter(InputBuffer input) : Converter(std::move(input), "gzip") {
    constexpr int kGzipFraming = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipFraming) != Z_OK) set_fault("out of memory");
  }
  ~GzipConverter() override { inflateEnd(&stream_); }

 private:
  Step convert_intact(std::string_view from, std::span<char> into) override {
    // Tapes and block devices pad a file with zeros.
    if (stream_.total_in == 0 && from.starts_with('\0')) {
      return {.consumed_bytes = std::min(from.find_first_not_of('\0'), from.size())};
    }
    stream_.next_in = reinterpret_cast<const Bytef*>(from.data());
    stream_.avail_in = static_cast<uInt>(from.size());
    stream_.next_out = reinterpret_cast<Bytef*>(into.data());
    stream_.avail_out = static_cast<uInt>(into.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    const Step step{from.size() - stream_.avail_in, into.size() - stream_.avail_out};
    if (status == Z_STREAM_END) {
      inflateReset(&stream_);  // Another member may follow, as after `cat a.gz b.gz`.
    } else if (status != Z_OK && status != Z_BUF_ERROR) {
      set_damaged(stream_.msg ? stream_.msg : zError(status));
    }
    set_at_boundary(stream_.total_in == 0);
    return step;
  }

  z_stream stream_{};
};

class ZstdConverter final : public Converter {
 public:
  explicit ZstdConverter(InputBuffer input) : Converter(std::move(input), "zstd") {
    if (!context_) set_fault("out of memory");
  }

 private:
  Step convert_intact(std::string_view from, std::span<char> into) override {
    ZSTD_inBuffer in{from.data(), from.size(), 0};
    ZSTD_outBuffer out{into.data(), into.size(), 0};
    // Called with nothing to do between frames, zstd would take that for the start of one.
    if (from.empty() && !has_output_left_) return {};
    const std::size_t status = ZSTD_decompressStream(context_.get(), &out, &in);
    if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge) {
      set_fault("the zstd data needs a window above 128 MiB; pipe it through zstd -dc --long=31");
    } else if (ZSTD_isError(status) != 0) {
      set_damaged(ZSTD_getErrorName(status));
    }
    set_at_boundary(status == 0);
    has_output_left_ = status != 0 && out.pos == out.size;
    return {in.pos, out.pos};
  }

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool has_output_left_ = false;
};

class UnicodeConverter final : public Converter {
 public:
  enum class OnInvalid { kReplace, kFail };

  UnicodeConverter(InputBuffer input, const char* encoding, OnInvalid on_invalid)
      : Converter(std::move(input), encoding) {
    UErrorCode status = U_ZERO_ERROR;
    from_.adoptInstead(ucnv_open(encoding, &status));
    to_utf8_.adoptInstead(ucnv_open("UTF-8", &status));
    if (on_invalid == OnInvalid::kFail) {
      ucnv_setToUCallBack(from_.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr,
                          &status);
    }
    if (status > U_ZERO_ERROR) {
      set_fault(fmt::format("this system cannot convert {}; save the file as UTF-8", encoding));
    }
  }

 private:
  Step convert_intact(std::string_view from, std::span<char> into) override {
    const char* in = from.data();
    char* out = into.data();
    UErrorCode status = U_ZERO_ERROR;
    ucnv_convertEx(to_utf8_.getAlias(), from_.getAlias(), &out, out + into.size(), &in,
                   in + from.size(), pivot_.data(), &pivot_read_, &pivot_written_,
                   pivot_.data() + pivot_.size(), /*reset=*/0, /*flush=*/0, &status);
    if (status > U_ZERO_ERROR && status != U_BUFFER_OVERFLOW_ERROR) {
      set_fault(fmt::format("it is not all in the encoding that was named ({}); check --encoding",
                            u_errorName(status)));
    }
    status = U_ZERO_ERROR;
    set_at_boundary(ucnv_toUCountPending(from_.getAlias(), &status) == 0);
    return {static_cast<std::size_t>(in - from.data()),
            static_cast<std::size_t>(out - into.data())};
  }

  icu::LocalUConverterPointer from_;
  icu::LocalUConverterPointer to_utf8_;
  std::array<UChar, 4096> pivot_{};  // ICU converts by way of UTF-16.
  UChar* pivot_read_ = pivot_.data();
  UChar* pivot_written_ = pivot_.data();
};

struct Signature {
  std::string_view magic;
  const char* meaning;
};

// With --format lines, these would be stored as lines of nonsense.
constexpr auto kUnreadFormats = std::to_array<Signature>({
    {"\xFD\x37zXZ", "xz data; pipe it through xz -dc"},
    {"BZh?1AY&SY", "bzip2 data; pipe it through bzip2 -dc"},
    {"\x04\x22\x4D\x18", "LZ4 data; pipe it through lz4 -dc"},
    {"PK\x03\x04", "a zip archive or a spreadsheet; unpack it, or save it as CSV"},
    {"PAR1\x15", "a Parquet file; export it as CSV or JSON Lines"},
    {"\x1F\x8B", "compressed twice; pipe it through gzip -dc or zstd -dc"},
    {"\x28\xB5\x2F\xFD", "compressed twice; pipe it through gzip -dc or zstd -dc"},
});

// The first bytes of the input. No signature holds a line end, so a short line is not kept waiting.
Outcome<std::string_view> peek_signature(InputBuffer& input) {
  constexpr std::size_t kMaxSignatureBytes = 10;
  SLUICE_TRY(input.peek_line(kMaxSignatureBytes));
  return input.data().substr(0, kMaxSignatureBytes);
}

// A ? in `magic` stands for any byte.
bool has_magic(std::string_view start, std::string_view magic) {
  return std::ranges::equal(start.substr(0, magic.size()), magic,
                            [](char byte, char wanted) { return wanted == '?' || byte == wanted; });
}

bool is_gzip(std::string_view start) { return has_magic(start, "\x1F\x8B"); }

// The second is any of the skippable frames.
bool is_zstd(std::string_view start) {
  return has_magic(start, "\x28\xB5\x2F\xFD") || has_magic(start, "?\x2A\x4D\x18");
}

Outcome<InputBuffer> decompress(InputBuffer input) {
  const std::string_view start = SLUICE_TRY(peek_signature(input));
  if (is_gzip(start)) return InputBuffer(std::make_unique<GzipConverter>(std::move(input)));
  if (is_zstd(start)) return InputBuffer(std::make_unique<ZstdConverter>(std::move(input)));
  return input;
}

}  // namespace

bool is_compressed(std::string_view start) { return is_gzip(start) || is_zstd(start); }

bool is_known_encoding(const std::string& name) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUConverterPointer converter(ucnv_open(name.c_str(), &status));
  return !name.empty() && status <= U_ZERO_ERROR;
}

Outcome<> check_compressed(std::unique_ptr<ByteSource> source,
                           const std::function<void(std::uint64_t)>& on_progress) {
  InputBuffer input(std::move(source));
  const std::string_view start = SLUICE_TRY(peek_signature(input));
  if (!is_compressed(start)) return {};
  InputBuffer text = SLUICE_TRY(decompress(std::move(input)));
  while (SLUICE_TRY(text.fill())) {
    text.consume(text.data().size());
    on_progress(text.consumed_bytes());
  }
  return {};
}

Outcome<InputBuffer> decode(std::unique_ptr<ByteSource> source, const std::string& unmarked) {
  using OnInvalid = UnicodeConverter::OnInvalid;
  InputBuffer input = SLUICE_TRY(decompress(InputBuffer(std::move(source))));
  const std::string_view start = SLUICE_TRY(peek_signature(input));
  for (const Signature& format : kUnreadFormats) {
    if (has_magic(start, format.magic)) return fail("this is not text but {}", format.meaning);
  }
  UErrorCode status = U_ZERO_ERROR;
  std::int32_t mark_bytes = 0;
  const char* const encoding = ucnv_detectUnicodeSignature(
      start.data(), static_cast<std::int32_t>(start.size()), &mark_bytes, &status);
  // The mark of UTF-7 is ordinary ASCII, with which a line of base64 may begin.
  if (!encoding || encoding == "UTF-7"sv) {
    if (unmarked.empty() || ucnv_compareNames(unmarked.c_str(), "UTF-8") == 0) return input;
    return InputBuffer(
        std::make_unique<UnicodeConverter>(std::move(input), unmarked.c_str(), OnInvalid::kFail));
  }
  input.consume(mark_bytes);
  if (encoding == "UTF-8"sv) return input;
  // Half a surrogate pair, as a text that was cut leaves it, becomes U+FFFD.
  return InputBuffer(
      std::make_unique<UnicodeConverter>(std::move(input), encoding, OnInvalid::kReplace));
}

}  // namespace sluice::cli
