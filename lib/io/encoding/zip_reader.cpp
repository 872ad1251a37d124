#include <fmt/format.h>

#define MINIZ_NO_ZLIB_COMPATIBLE_NAMES
#include <miniz.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <mutex>
#include <utility>

#include "io/encoding/zip.h"
#include "support/encoding.h"
#include "support/limits.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

Error damaged(const std::string& cause) {
  return inputError(cause, "copy, download or export the file again");
}

/// miniz, reading a range of a file. Exceptions must not pass through its C frames, so a callback
/// saves its failure, and check() rethrows that once miniz has returned.
class Archive {
 public:
  explicit Archive(FileRange range) : range_(std::move(range)) {
    zip_.m_pIO_opaque = this;
    zip_.m_pRead = [](void* self, mz_uint64 offset, void* destination, size_t size) -> size_t {
      auto& archive = *static_cast<Archive*>(self);
      if (offset > archive.range_.size || size > archive.range_.size - offset) return 0;
      return archive.guarded(size, [&] {
        archive.range_.file->readInto(archive.range_.offset + offset,
                                      static_cast<char*>(destination), size);
        archive.allowZip64Offsets({static_cast<char*>(destination), size});
      });
    };
    check(mz_zip_reader_init(&zip_, range_.size, MZ_ZIP_FLAG_DO_NOT_SORT_CENTRAL_DIRECTORY),
          "the zip archive is truncated or damaged");
    zip_.m_archive_size = range_.size;
    isOpen_ = true;
  }
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive() { mz_zip_reader_end(&zip_); }

  mz_uint count() { return mz_zip_reader_get_num_files(&zip_); }

  std::string path(mz_uint index) {
    std::string path(mz_zip_reader_get_filename(&zip_, index, nullptr, 0), '\0');
    mz_zip_reader_get_filename(&zip_, index, path.data(), static_cast<mz_uint>(path.size()));
    path.resize(std::strlen(path.c_str()));
    constexpr mz_uint16 kIsUtf8 = 1 << 11;
    if ((status(index).m_bit_flag & kIsUtf8) == 0) path = fromZipName(std::move(path));
    // Some Windows tools separate with backslashes. Beside a slash, one is part of a name.
    return contains(path, "/") ? path : replaceAll(path, "\\", "/");
  }

  mz_zip_archive_file_stat status(mz_uint index) {
    mz_zip_archive_file_stat status;
    check(mz_zip_reader_file_stat(&zip_, index, &status), "the zip directory is damaged");
    return status;
  }

  /// Where the stored or deflated bytes of an entry lie.
  FileRange locate(const mz_zip_archive_file_stat& status, const std::string& path) const {
    uint64_t offset = status.m_local_header_ofs;
    if (range_.size >= kLocalHeaderBytes && offset <= range_.size - kLocalHeaderBytes) {
      const std::string header = range_.file->readText(range_.offset + offset, kLocalHeaderBytes);
      offset +=
          kLocalHeaderBytes + loadNumber<uint16_t>(&header[26]) + loadNumber<uint16_t>(&header[28]);
      if (header.starts_with("PK\3\4") && offset <= range_.size &&
          status.m_comp_size <= range_.size - offset) {
        return {range_.file, range_.offset + offset, status.m_comp_size};
      }
    }
    throw damaged(fmt::format("entry '{}' is not where the zip directory says", path));
  }

  /// Inflates an entry into a scratch file, so that it can be mapped like any other.
  StoragePtr inflate(mz_uint index, const std::string& path) {
    const mz_zip_archive_file_stat entry = status(index);
    if (!scratch_) scratch_ = File::scratch();
    const auto write = [](void* self, mz_uint64 offset, const void* piece, size_t size) -> size_t {
      auto& archive = *static_cast<Archive*>(self);
      return archive.guarded(size, [&] {
        archive.scratch_->write(archive.scratchEnd_ + offset,
                                {static_cast<const char*>(piece), size});
      });
    };
    check(mz_zip_reader_extract_to_callback(&zip_, index, write, this, 0),
          fmt::format("{}: entry '{}' is damaged", range_.file->path(), path));
    const FileRange inflated{scratch_, scratchEnd_, entry.m_uncomp_size};
    scratchEnd_ += roundUp(inflated.size, kAlignment);
    return fileStorage(inflated);
  }

  std::mutex inflating;

 private:
  /// Python writes an offset from 2 GiB on as 0xFFFFFFFF and a ZIP64 field. miniz takes that mark
  /// for an offset, and rejects it in an archive of under 4 GiB. So the archive counts as larger
  /// from when miniz has read the central directory until it is open. Every read is still checked.
  void allowZip64Offsets(std::string_view read) {
    if (!isOpen_ && zip_.m_total_files > 0 && read.starts_with("PK\1\2"))
      zip_.m_archive_size = range_.size + UINT32_MAX;
  }

  /// Runs the body of a callback, and returns what miniz expects: `size`, or 0 for a failure.
  template <class Work>
  size_t guarded(size_t size, const Work& work) noexcept {
    try {
      work();
      return size;
    } catch (...) {
      failure_ = std::current_exception();
      return 0;
    }
  }

  void check(mz_bool succeeded, const std::string& cause) {
    if (succeeded != 0) return;
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    throw damaged(
        fmt::format("{} ({})", cause, mz_zip_get_error_string(mz_zip_get_last_error(&zip_))));
  }

  FileRange range_;
  mz_zip_archive zip_{};
  bool isOpen_ = false;
  std::exception_ptr failure_;
  std::shared_ptr<File> scratch_;
  uint64_t scratchEnd_ = 0;
};

/// A compressed entry, which is inflated when it is first needed.
class DeflatedStorage final : public Storage {
 public:
  DeflatedStorage(std::shared_ptr<Archive> archive, const mz_zip_archive_file_stat& status,
                  std::string path)
      : archive_(std::move(archive)),
        index_(status.m_file_index),
        size_(static_cast<int64_t>(status.m_uncomp_size)),
        crc_(status.m_crc32),
        path_(std::move(path)) {}

  int64_t size() const override { return size_; }
  Bytes read() const override { return inflated().read(); }
  Bytes readCopy() const override { return inflated().readCopy(); }
  void stream(FunctionRef<void(std::string_view)> consume) const override {
    inflated().stream(consume);
  }
  void check() const override { inflated(); }
  const FileRange* fileRange() const override { return inflated().fileRange(); }
  std::optional<uint32_t> recordedCrc() const override { return crc_; }

 private:
  const Storage& inflated() const {
    const std::scoped_lock lock(archive_->inflating);
    if (!inflated_) inflated_ = archive_->inflate(index_, path_);
    return *inflated_;
  }

  std::shared_ptr<Archive> archive_;
  mz_uint index_;
  int64_t size_;
  uint32_t crc_;
  std::string path_;
  mutable StoragePtr inflated_;
};

/// Whether the path is a folder, or is named like a file that macOS or Windows adds to archives.
bool isNamedLikeClutter(std::string_view path) {
  const std::string_view name = path.substr(path.find_last_of('/') + 1);
  return name.empty() || contains(path, "__MACOSX/") || name.starts_with("._") ||
         isOneOf(name, {".DS_Store", "Thumbs.db", "desktop.ini"});
}

/// Whether an entry that is named like clutter is one of the user's `extra_files` after all. Those
/// may have any name, but they hold text, and clutter is binary.
bool isExtraFile(std::string_view path, const Storage& content) {
  constexpr int64_t kEnough = 64;
  return (path.starts_with("extra/") || path.starts_with("extra_files/")) &&
         (content.size() > 0 || !path.ends_with('/')) &&
         !contains(content.peek(0, std::min(kEnough, content.size())), {"\0", 1});
}

/// Overlapping entries let a small archive stand for a huge one.
void refuseOverlaps(std::vector<std::pair<uint64_t, uint64_t>> spans) {
  std::ranges::sort(spans);
  const auto overlap = [](const auto& a, const auto& b) { return a.second > b.first; };
  if (std::ranges::adjacent_find(spans, overlap) != spans.end())
    throw damaged("entries of the zip archive overlap");
}

/// The deepest folder that holds all entries, with its slash; empty if there is none.
std::string rootOf(const Entries& entries) {
  if (entries.empty()) return "";
  const std::string& first = entries.begin()->first;
  const std::string& last = entries.rbegin()->first;
  const std::string common(first.begin(), std::ranges::mismatch(first, last).in1);
  return common.substr(0, common.find_last_of('/') + 1);
}

Entries withoutRoot(Entries entries, Entries maybeClutter) {
  const std::string root = rootOf(entries);
  Entries inner;
  for (auto& [path, storage] : entries)
    inner.emplace_hint(inner.end(), path.substr(root.size()), std::move(storage));
  for (auto& [path, storage] : maybeClutter) {
    if (path.starts_with(root) && isExtraFile(path.substr(root.size()), *storage))
      inner.emplace(path.substr(root.size()), std::move(storage));
  }
  return inner;
}

Entries listEntries(const FileRange& range, bool mayLackCrcs) {
  const auto archive = std::make_shared<Archive>(range);
  uint64_t inflationLeft = limits::kInflatedBytes + (limits::kInflationRatio * range.size);
  std::vector<std::pair<uint64_t, uint64_t>> spans;
  Entries entries;
  Entries maybeClutter;
  for (mz_uint index = 0; index < archive->count(); ++index) {
    const std::string path = archive->path(index);
    const bool looksLikeClutter = isNamedLikeClutter(path);
    if (looksLikeClutter && !contains(path, "extra")) continue;
    const mz_zip_archive_file_stat status = archive->status(index);
    if (status.m_is_supported == 0) {
      throw inputError(
          fmt::format("entry '{}' is encrypted, or compressed in another way than deflate", path),
          "unzip it and zip it again with default settings");
    }
    const FileRange data = archive->locate(status, path);
    spans.emplace_back(range.offset + status.m_local_header_ofs, data.offset + data.size);
    StoragePtr storage;
    if (status.m_method == 0) {
      const bool hasCrc = status.m_crc32 != 0 || !mayLackCrcs;
      storage = fileStorage(data, hasCrc ? std::optional(status.m_crc32) : std::nullopt,
                            "entry '" + path + "'");
    } else if (status.m_uncomp_size <= inflationLeft) {
      inflationLeft -= status.m_uncomp_size;
      storage = std::make_shared<DeflatedStorage>(archive, status, path);
    } else {
      throw inputError(
          fmt::format("entry '{}' takes the archive past the limit on inflated size", path),
          "if it is genuine, zip it again without compression (zip -0)");
    }
    if (looksLikeClutter) {
      maybeClutter.emplace(path, std::move(storage));
    } else if (!entries.emplace(path, std::move(storage)).second) {
      throw damaged(fmt::format("entry '{}' is in the archive twice", path));
    }
  }
  refuseOverlaps(std::move(spans));
  return withoutRoot(std::move(entries), std::move(maybeClutter));
}

}  // namespace

Entries readZip(const FileRange& archive) { return listEntries(archive, false); }

Entries readZip(const Storage& archive) {
  // `torch.serialization.set_crc32_options(False)` leaves every CRC of a `torch.save` zero.
  if (const FileRange* range = archive.fileRange()) return listEntries(*range, true);
  const std::shared_ptr<File> copy = File::scratch();
  copy->write(0, archive.read().view());
  return listEntries({copy, 0, copy->size()}, true);
}

}  // namespace pt2opt
