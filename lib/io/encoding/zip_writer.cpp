// miniz can write too, but it can neither align data nor leave the copying to the kernel.

#include <algorithm>

#include "io/encoding/zip.h"
#include "support/sizes.h"

namespace pt2opt {
namespace {

constexpr uint64_t kFieldHeaderBytes = 4;
constexpr uint64_t kZip64SizesBytes = kFieldHeaderBytes + 16;
constexpr uint16_t kVersion = 20;
constexpr uint16_t kZip64Version = 45;
constexpr uint16_t kZip64Field = 1;
constexpr uint16_t kPaddingField = 0x4246;  // "FB", as PyTorch writes it.

/// Builds a header out of little-endian fields. A number that is too large for its field becomes
/// all ones, which tells a reader to look in the zip64 record.
class Record {
 public:
  Record& u16(uint64_t number) {
    return text(bytesOf(static_cast<uint16_t>(std::min<uint64_t>(number, UINT16_MAX))));
  }
  Record& u32(uint64_t number) {
    return text(bytesOf(static_cast<uint32_t>(std::min<uint64_t>(number, UINT32_MAX))));
  }
  Record& u64(uint64_t number) { return text(bytesOf(number)); }
  Record& text(std::string_view content) {
    bytes += content;
    return *this;
  }

  /// The fields that the local and the central header share: version, flags, method (stored), time,
  /// date (always 1980-01-01), CRC, both sizes and the length of the path.
  Record& common(bool isZip64, uint32_t crc, uint64_t size, const std::string& path) {
    constexpr uint16_t kUtf8Flag = 0x800;
    constexpr uint16_t kDate = 0x21;
    return u16(isZip64 ? kZip64Version : kVersion)
        .u16(kUtf8Flag)
        .u16(0)
        .u16(0)
        .u16(kDate)
        .u32(crc)
        .u32(size)
        .u32(size)
        .u16(path.size());
  }

  std::string bytes;
};

}  // namespace

void ZipWriter::add(std::string_view path, std::string_view content) {
  addEntry(path, [&] {
    file_.append(content);
    return crc32Of(content);
  });
}

void ZipWriter::add(std::string_view path, const Storage& content) {
  addEntry(path, [&] {
    if (const std::optional<uint32_t> recorded = content.recordedCrc();
        recorded && content.fileRange() != nullptr) {
      file_.append(*content.fileRange());
      return *recorded;
    }
    uint32_t crc = 0;
    content.stream([&](std::string_view piece) {
      crc = crc32Of(piece, crc);
      file_.append(piece);
    });
    return crc;
  });
}

void ZipWriter::addWritten(std::string_view path, FunctionRef<void(OutputFile&)> write) {
  addEntry(path, [&] {
    const uint64_t first = file_.position();
    write(file_);
    uint32_t crc = 0;
    fileStorage(file_.writtenSince(first))->stream([&](std::string_view piece) {
      crc = crc32Of(piece, crc);
    });
    return crc;
  });
}

void ZipWriter::addEntry(std::string_view path, FunctionRef<uint32_t()> write) {
  Entry entry{.path = root_ + std::string(path), .offset = file_.position() - start_};
  if (entry.path.size() >= UINT16_MAX) throw inputError("a name is too long for a zip archive");
  // The header is written after the data, when the size and the CRC are known. So the gap for it
  // always has room for the zip64 field, and a padding field fills the rest and aligns the data.
  const uint64_t fixedBytes = kLocalHeaderBytes + entry.path.size();
  const uint64_t extraStart = entry.offset + fixedBytes;
  const uint64_t extraBytes =
      roundUp(extraStart + kZip64SizesBytes + kFieldHeaderBytes, kAlignment) - extraStart;
  file_.append(std::string(fixedBytes + extraBytes, '\0'));

  const uint64_t first = file_.position();
  entry.crc = write();
  entry.size = file_.position() - first;

  const bool isLarge = entry.size >= UINT32_MAX;
  Record header;
  header.text("PK\3\4")
      .common(isLarge, entry.crc, entry.size, entry.path)
      .u16(extraBytes)
      .text(entry.path);
  if (isLarge) {
    header.u16(kZip64Field)
        .u16(kZip64SizesBytes - kFieldHeaderBytes)
        .u64(entry.size)
        .u64(entry.size);
  }
  const uint64_t padding = fixedBytes + extraBytes - header.bytes.size() - kFieldHeaderBytes;
  header.u16(kPaddingField).u16(padding).text(std::string(padding, 'Z'));
  file_.overwrite(start_ + entry.offset, header.bytes);
  entries_.push_back(std::move(entry));
}

void ZipWriter::keepFirst(size_t count) {
  if (count >= entries_.size()) return;
  file_.rewind(start_ + entries_[count].offset);
  entries_.resize(count);
}

void ZipWriter::finish() {
  const uint64_t directory = file_.position() - start_;
  for (const Entry& entry : entries_) {
    Record large;
    if (entry.size >= UINT32_MAX) large.u64(entry.size).u64(entry.size);
    if (entry.offset >= UINT32_MAX) large.u64(entry.offset);
    Record extra;
    if (!large.bytes.empty()) extra.u16(kZip64Field).u16(large.bytes.size()).text(large.bytes);
    Record header;
    header.text("PK\1\2")
        .u16(kZip64Version)
        .common(!large.bytes.empty(), entry.crc, entry.size, entry.path);
    // The zeros are the length of the comment, the disk, and the internal and external attributes.
    header.u16(extra.bytes.size())
        .u16(0)
        .u16(0)
        .u16(0)
        .u32(0)
        .u32(entry.offset)
        .text(entry.path)
        .text(extra.bytes);
    file_.append(header.bytes);
  }
  const uint64_t end = file_.position() - start_;
  const uint64_t count = entries_.size();
  constexpr uint64_t kZip64EndBytes = 44;
  // The zip64 end record, its locator, and the classic end record.
  Record tail;
  tail.text("PK\6\6").u64(kZip64EndBytes).u16(kZip64Version).u16(kZip64Version).u32(0).u32(0);
  tail.u64(count).u64(count).u64(end - directory).u64(directory);
  tail.text("PK\6\7").u32(0).u64(end).u32(1);
  tail.text("PK\5\6")
      .u16(0)
      .u16(0)
      .u16(count)
      .u16(count)
      .u32(end - directory)
      .u32(directory)
      .u16(0);
  file_.append(tail.bytes);
}

}  // namespace pt2opt
