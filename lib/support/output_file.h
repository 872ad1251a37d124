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
  /// Leaves a gap of `size` bytes for overwrite() to fill, and returns the offset of the gap.
  uint64_t skip(uint64_t size);
  /// Replaces bytes that were appended or skipped. Several threads may call it at once between a
  /// skip() and the next append(), since nothing is buffered then.
  void overwrite(uint64_t offset, std::string_view content);
  /// Takes back all that was written from `offset` on.
  void rewind(uint64_t offset);
  /// What has been written since `offset`.
  FileRange writtenSince(uint64_t offset);

  /// Ends the writing, so that a full disk or quota shows before any output is committed.
  void complete();
  /// Completes, and waits until the disk has it all. Meant for an output that replaces the only
  /// copy of its input.
  void sync();
  void commit();

  /// Removes the named temporary files of all uncommitted outputs. Safe in a signal handler.
  static void discardAll() noexcept;

 private:
  void flush();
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
