#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "support/file.h"

namespace pt2opt {

/// A file that appears at its path whole, on commit(), or not at all.
///
/// It has no name until then where the file system allows, so even SIGKILL leaves nothing behind.
class OutputFile {
 public:
  /// Fails at once if `path` cannot be written. A symbolic link is written through.
  explicit OutputFile(const std::string& path);
  /// Writes to a scratch file, which is not committed but read back through writtenSince().
  explicit OutputFile(std::shared_ptr<File> scratch) : file_(std::move(scratch)) {}
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  const std::string& path() const { return file_->path(); }
  const std::string& folder() const { return folder_; }
  uint64_t position() const { return position_; }

  void append(std::string_view content);
  void append(const FileRange& range);
  /// Leaves room for overwrite(), and returns where it starts.
  uint64_t skip(uint64_t size);
  /// Several threads may call it at once, between skip() and the next append().
  void overwrite(uint64_t offset, std::string_view content);
  /// Takes back all that was written from `offset` on.
  void rewind(uint64_t offset);
  /// What has been written since `offset`.
  FileRange writtenSince(uint64_t offset);

  /// Writes out what is buffered, so that all but commit()'s rename has had its chance to fail.
  void flush();
  /// Also waits for the disk: for an output that replaces the only copy of its input.
  void sync();
  void commit();

  /// Removes the named temporary files of all uncommitted outputs. Safe in a signal handler.
  static void discardAll() noexcept;

 private:
  /// Flushes, and cuts off what rewind() left behind.
  void complete();
  void nameTemporary();
  void forgetTemporary();

  std::string target_;
  std::string folder_;
  std::string temporary_;
  std::shared_ptr<File> file_;
  std::string buffer_;
  uint64_t position_ = 0;
};

}  // namespace pt2opt
