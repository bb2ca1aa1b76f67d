#include "ingest/input/decoding.h"

#include <iconv.h>
#include <zstd.h>
#include <zstd_errors.h>

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <string_view>

namespace sluice::cli {
namespace {

using namespace std::string_view_literals;

// Pumps an InputBuffer through a converter.
class Decoder : public ByteSource {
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

 protected:
  struct Step {
    std::size_t consumed_bytes = 0;
    std::size_t produced_bytes = 0;
  };

  Decoder(InputBuffer input, std::string_view name) : input_(std::move(input)), name_(name) {}

  // Says whether the input may end here.
  void set_at_boundary(bool at_boundary) { at_boundary_ = at_boundary; }
  // Reported once the output that came before the fault has been delivered.
  void set_fault(std::string message) { fault_ = std::move(message); }
  void set_damaged(std::string_view cause) {
    set_fault(
        fmt::format("the {} data is damaged ({}); fetch or write the file again", name_, cause));
  }

 private:
  virtual Step convert_intact(std::string_view from, std::span<char> into) = 0;
  Step convert(std::string_view from, std::span<char> into) {
    return fault_.empty() ? convert_intact(from, into) : Step{};
  }

  InputBuffer input_;
  std::string_view name_;
  std::string fault_;
  bool at_boundary_ = true;
};

class GzipDecoder final : public Decoder {
 public:
  explicit GzipDecoder(InputBuffer input) : Decoder(std::move(input), "gzip") {
    constexpr int kGzipFraming = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipFraming) != Z_OK) set_fault("out of memory");
  }
  ~GzipDecoder() override { inflateEnd(&stream_); }

 private:
  Step convert_intact(std::string_view from, std::span<char> into) override {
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

class ZstdDecoder final : public Decoder {
 public:
  explicit ZstdDecoder(InputBuffer input) : Decoder(std::move(input), "zstd") {
    constexpr int kMaxWindowLog = 25;  // 32 MiB: the window is held in memory.
    if (context_) {
      ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, kMaxWindowLog);
    } else {
      set_fault("out of memory");
    }
  }

 private:
  Step convert_intact(std::string_view from, std::span<char> into) override {
    ZSTD_inBuffer in{from.data(), from.size(), 0};
    ZSTD_outBuffer out{into.data(), into.size(), 0};
    // Called with nothing to do between frames, zstd would take that for the start of one.
    if (from.empty() && !has_output_left_) return {};
    const std::size_t status = ZSTD_decompressStream(context_.get(), &out, &in);
    if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge) {
      set_fault("the zstd data needs a window above 32 MiB; pipe it through zstd -dc --long=31");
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

class UnicodeDecoder final : public Decoder {
 public:
  UnicodeDecoder(InputBuffer input, const char* encoding) : Decoder(std::move(input), encoding) {
    iconv_t converter = ::iconv_open("UTF-8", encoding);
    if (reinterpret_cast<std::intptr_t>(converter) == -1) {
      set_fault(fmt::format("this system cannot convert {}; save the file as UTF-8", encoding));
    } else {
      converter_.reset(converter);
    }
  }

 private:
  Step convert_intact(std::string_view from, std::span<char> into) override {
    char* in = const_cast<char*>(from.data());  // iconv only reads it.
    char* out = into.data();
    std::size_t in_bytes = from.size();
    std::size_t out_bytes = into.size();
    const std::size_t status = ::iconv(converter_.get(), &in, &in_bytes, &out, &out_bytes);
    if (status == static_cast<std::size_t>(-1) && errno == EILSEQ) {
      set_damaged("it holds a code that is no character");
    }
    return {from.size() - in_bytes, into.size() - out_bytes};
  }

  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, ::iconv_close};
};

struct Signature {
  std::string_view magic;
  const char* meaning;
};

// UTF-32LE's mark begins with UTF-16LE's, so it comes first.
constexpr auto kByteOrderMarks = std::to_array<Signature>({{"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                                           {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                                           {"\xFF\xFE", "UTF-16LE"},
                                                           {"\xFE\xFF", "UTF-16BE"}});

constexpr auto kUnreadFormats = std::to_array<Signature>({
    {"\xFD\x37zXZ", "xz data; pipe it through xz -dc"},
    {"BZh91AY&SY", "bzip2 data; pipe it through bzip2 -dc"},
    {"\x04\x22\x4D\x18", "LZ4 data; pipe it through lz4 -dc"},
    {"PK\x03\x04", "a zip archive or a spreadsheet; unpack it, or export it as JSON Lines"},
    {"PAR1\x15", "a Parquet file; export it as JSON Lines"},
    {"\x1F\x8B", "compressed twice; pipe it through gzip -dc or zstd -dc"},
    {"\x28\xB5\x2F\xFD", "compressed twice; pipe it through gzip -dc or zstd -dc"},
});

Outcome<InputBuffer> decompress(InputBuffer input) {
  const bool gzip = SLUICE_TRY(input.starts_with("\x1F\x8B"));
  if (gzip) return InputBuffer(std::make_unique<GzipDecoder>(std::move(input)));
  // The second is a skippable frame, with which pzstd begins.
  for (const std::string_view magic : {"\x28\xB5\x2F\xFD", "\x50\x2A\x4D\x18"}) {
    const bool zstd = SLUICE_TRY(input.starts_with(magic));
    if (zstd) return InputBuffer(std::make_unique<ZstdDecoder>(std::move(input)));
  }
  return input;
}

}  // namespace

Outcome<InputBuffer> decode(std::unique_ptr<ByteSource> source) {
  InputBuffer input = SLUICE_TRY(decompress(InputBuffer(std::move(source))));
  for (const Signature& format : kUnreadFormats) {
    const bool found = SLUICE_TRY(input.starts_with(format.magic));
    if (found) return fail("this is not text but {}", format.meaning);
  }
  for (const Signature& mark : kByteOrderMarks) {
    const bool found = SLUICE_TRY(input.starts_with(mark.magic));
    if (!found) continue;
    input.consume(mark.magic.size());
    return InputBuffer(std::make_unique<UnicodeDecoder>(std::move(input), mark.meaning));
  }
  const bool marked = SLUICE_TRY(input.starts_with(kUtf8ByteOrderMark));
  if (marked) input.consume(kUtf8ByteOrderMark.size());
  return input;
}

}  // namespace sluice::cli
