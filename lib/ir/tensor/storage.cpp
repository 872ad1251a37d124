#include "ir/tensor/storage.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "support/sizes.h"

namespace pt2opt {
namespace {

/// A cache that keeps a storage's bytes only once they have been read many times, as when each
/// column of a matrix is read in turn. Keeping all bytes would need the whole model in memory.
class FrequentReads {
 public:
  Bytes get(FunctionRef<Bytes()> read) {
    constexpr int kOften = 16;
    const std::scoped_lock lock(mutex_);
    if (count_ == kOften) return kept_;
    Bytes bytes = read();
    if (++count_ == kOften) kept_ = bytes;
    return bytes;
  }

 private:
  std::mutex mutex_;
  int count_ = 0;
  Bytes kept_;
};

class MemoryStorage final : public Storage {
 public:
  explicit MemoryStorage(Bytes bytes) : bytes_(std::move(bytes)) {}

  int64_t size() const override { return static_cast<int64_t>(bytes_.size()); }
  Bytes read() const override { return bytes_; }
  bool isInMemory() const override { return true; }

 private:
  Bytes bytes_;
};

class LazyStorage final : public Storage {
 public:
  LazyStorage(int64_t size, std::function<Bytes()> produce)
      : size_(size), produce_(std::move(produce)) {}

  int64_t size() const override { return size_; }
  Bytes read() const override { return reads_.get(produce_); }
  Bytes readCopy() const override { return produce_(); }

 private:
  int64_t size_;
  std::function<Bytes()> produce_;
  mutable FrequentReads reads_;
};

class FileStorage final : public Storage {
 public:
  FileStorage(FileRange range, std::optional<uint32_t> crc, std::string label)
      : range_(std::move(range)), crc_(crc), label_(std::move(label)) {}
  /// A part has no checksum of its own: that of the `whole` covers it.
  FileStorage(FileRange range, StoragePtr whole)
      : range_(std::move(range)), whole_(std::move(whole)) {}

  int64_t size() const override { return static_cast<int64_t>(range_.size); }
  const FileRange* fileRange() const override { return &range_; }
  std::optional<uint32_t> recordedCrc() const override { return crc_; }
  Bytes read() const override {
    return reads_.get([&] { return readCopy(); });
  }

  Bytes readCopy() const override {
    // Computing the CRC from the mapping saves reading the range twice. But it pages all of it in,
    // though the caller may need only a part, so a large range is checked by streaming.
    constexpr uint64_t kMostCheckedInPlace = uint64_t{128} << 20;
    if (!crc_ || range_.size > kMostCheckedInPlace) check();
    Bytes bytes = range_.file->load(range_.offset, range_.size);
    if (crc_ && !checked_) accept(crc32Of(bytes.view()));
    return bytes;
  }

  void check() const override {
    if (whole_) whole_->check();
    if (crc_ && !checked_) stream([](std::string_view) {});
  }

  void stream(FunctionRef<void(std::string_view)> consume) const override {
    if (whole_) whole_->check();
    const bool checks = crc_ && !checked_;
    constexpr uint64_t kChunkBytes = uint64_t{256} << 10;
    std::string chunk;
    uint32_t crc = 0;
    for (uint64_t done = 0; done < range_.size; done += chunk.size()) {
      chunk.resize(std::min(kChunkBytes, range_.size - done));
      range_.file->readInto(range_.offset + done, chunk.data(), chunk.size());
      if (checks) crc = crc32Of(chunk, crc);
      consume(chunk);
    }
    if (checks) accept(crc);
  }

 private:
  void accept(uint32_t crc) const {
    if (crc != crc_) {
      throw inputError(range_.file->path() + ": " + label_ + " is damaged: its CRC-32 is wrong",
                       "copy, download or export the file again");
    }
    checked_ = true;
  }

  FileRange range_;
  std::optional<uint32_t> crc_;
  std::string label_;
  StoragePtr whole_;
  mutable std::atomic<bool> checked_ = false;
  mutable FrequentReads reads_;
};

}  // namespace

std::string Storage::peek(int64_t offset, int64_t count) const {
  const FileRange* range = fileRange();
  return range != nullptr ? range->file->readText(range->offset + offset, count)
                          : std::string(read().view().substr(offset, count));
}

StoragePtr memoryStorage(Bytes bytes) { return std::make_shared<MemoryStorage>(std::move(bytes)); }

StoragePtr fileStorage(FileRange range, std::optional<uint32_t> crc, std::string label) {
  return std::make_shared<FileStorage>(std::move(range), crc, std::move(label));
}

StoragePtr lazyStorage(int64_t size, std::function<Bytes()> produce) {
  return std::make_shared<LazyStorage>(size, std::move(produce));
}

StoragePtr sliceOf(const StoragePtr& whole, int64_t offset, int64_t size) {
  if (const FileRange* range = whole->fileRange()) {
    FileRange part{range->file, range->offset + offset, static_cast<uint64_t>(size)};
    return std::make_shared<FileStorage>(std::move(part), whole);
  }
  return memoryStorage(Bytes::copyOf(whole->read().view().substr(offset, size)));
}

StoragePtr Spill::keep(const StoragePtr& storage) {
  constexpr int64_t kHeldBytes = int64_t{32} << 20;
  constexpr int64_t kTooSmallToMove = 1024;
  if (storage->fileRange() != nullptr || storage->size() < kTooSmallToMove) return storage;
  if (held_ + storage->size() <= kHeldBytes) {
    held_ += storage->size();
    return storage;
  }
  const Bytes bytes = storage->read();
  const FileRange room = allocate(bytes.size());
  room.file->write(room.offset, bytes.view());
  return fileStorage(room, crc32Of(bytes.view()), "a folded tensor");
}

FileRange Spill::allocate(uint64_t size) {
  if (!file_) file_ = File::scratch(folder_);
  const uint64_t offset = end_;
  file_->reserve(offset, size);
  end_ += roundUp(size, kAlignment);
  return {file_, offset, size};
}

}  // namespace pt2opt
