#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "support/bytes.h"
#include "support/file.h"
#include "support/functional.h"

namespace pt2opt {

class Storage;
using StoragePtr = std::shared_ptr<const Storage>;

/// The bytes behind tensors. Two tensors alias exactly when they share one Storage object.
///
/// A program's storages never change. Only the evaluator writes, and only to its own.
class Storage {
 public:
  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  virtual int64_t size() const = 0;
  /// All of the bytes, aligned. Throws an input error if they do not match their checksum.
  virtual Bytes read() const = 0;
  /// Like read(), but writing to the result leaves this storage as it is.
  virtual Bytes readCopy() const { return Bytes::copyOf(read().view()); }
  /// Like read(), but without holding everything at once where that can be helped.
  virtual void stream(FunctionRef<void(std::string_view)> consume) const { consume(read().view()); }
  /// A few of the bytes, without checking the CRC. It is for telling quickly that storages differ.
  virtual std::string peek(int64_t offset, int64_t count) const;
  /// Throws an input error if the bytes do not match their checksum.
  virtual void check() const {}
  /// Whether read() costs nothing.
  virtual bool isInMemory() const { return false; }
  /// Where the bytes lie uncompressed in a file; null if they do not.
  virtual const FileRange* fileRange() const { return nullptr; }
  /// The CRC-32 that the bytes came with, unchecked.
  virtual std::optional<uint32_t> recordedCrc() const { return std::nullopt; }
};

StoragePtr memoryStorage(Bytes bytes);

/// Bytes that stay in a file. With a `crc`, they are checked when they are first read, and `label`
/// names them in the error.
StoragePtr fileStorage(FileRange range, std::optional<uint32_t> crc = {}, std::string label = {});

/// Bytes that `produce` makes anew whenever they are needed, so that none are held in between.
StoragePtr lazyStorage(int64_t size, std::function<Bytes()> produce);

/// A part of `whole` as a storage of its own. Reads nothing if `whole` lies in a file.
StoragePtr sliceOf(const StoragePtr& whole, int64_t offset, int64_t size);

/// Keeps computed storages out of memory by moving them to a scratch file.
class Spill {
 public:
  explicit Spill(std::string folder) : folder_(std::move(folder)) {}

  /// Returns `storage` itself as long as little is held in memory, and else a copy of it in the
  /// scratch file.
  StoragePtr keep(const StoragePtr& storage);
  /// Room in the scratch file, for a storage that is written a piece at a time.
  FileRange allocate(uint64_t size);

 private:
  std::string folder_;
  std::shared_ptr<File> file_;
  uint64_t end_ = 0;
  int64_t held_ = 0;
};

}  // namespace pt2opt
