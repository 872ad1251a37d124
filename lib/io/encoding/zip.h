#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor/storage.h"
#include "support/functional.h"
#include "support/output_file.h"

namespace pt2opt {

/// The fixed part of the header in front of each entry. The path and the extra fields follow it.
inline constexpr uint64_t kLocalHeaderBytes = 30;

/// The files of an archive by path. None has been read, inflated or checked yet.
using Entries = std::map<std::string, StoragePtr, std::less<>>;

/// Lists the files of a zip archive, except for those that macOS and Windows add on their own. If
/// one folder holds everything, however deeply, it is dropped from the paths.
Entries readZip(const FileRange& archive);

/// The same for a `torch.save`, which may be an entry of another archive. A CRC of 0 is not
/// checked.
Entries readZip(const Storage& archive);

/// Writes an uncompressed zip archive whose data is aligned as PyTorch aligns it.
class ZipWriter {
 public:
  /// The archive starts at the file's position. `root` goes in front of every path.
  ZipWriter(OutputFile& file, std::string root)
      : file_(file), start_(file.position()), root_(std::move(root)) {}

  void add(std::string_view path, std::string_view content);
  /// Copies file to file, with the recorded CRC, where the storage has both.
  void add(std::string_view path, const Storage& content);
  /// Adds an entry whose content is whatever `write` appends to the file.
  void addWritten(std::string_view path, FunctionRef<void(OutputFile&)> write);
  /// Takes back all entries but the first `count`.
  void keepFirst(size_t count);
  void finish();

 private:
  struct Entry {
    std::string path;
    uint64_t offset = 0;
    uint64_t size = 0;
    uint32_t crc = 0;
  };

  /// `write` returns the CRC of what it appended.
  void addEntry(std::string_view path, FunctionRef<uint32_t()> write);

  OutputFile& file_;
  uint64_t start_;
  std::string root_;
  std::vector<Entry> entries_;
};

}  // namespace pt2opt
