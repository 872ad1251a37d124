#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "support/bytes.h"
#include "support/error.h"

namespace pt2opt {

/// An I/O error that reads "PATH: cannot ACTION: ", followed by what errno says.
Error ioError(std::string_view path, std::string_view action);

/// Whether both paths lead to one file, or would once it exists.
bool isSameFile(const std::string& a, const std::string& b);

/// An open file, read and written by position. Every failure is an I/O Error that names it.
class File {
 public:
  /// Takes over `descriptor`.
  File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  /// Opens for reading. A pipe is first drained into a scratch file.
  static std::shared_ptr<File> open(const std::string& path);
  /// Lets a pipe be opened more than once: from now on, open() keeps what it drains from each pipe,
  /// and returns that again.
  static void rememberPipes();
  /// A nameless file in `folder`, or else in TMPDIR, that is gone once it is closed.
  static std::shared_ptr<File> scratch(std::string folder = {});

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  uint64_t size() const;

  void readInto(uint64_t offset, char* destination, size_t size) const;
  std::string readText(uint64_t offset, size_t size) const;
  /// An aligned copy of a range, which may be written without changing the file. A large range at
  /// an aligned offset is mapped rather than read.
  Bytes load(uint64_t offset, size_t size) const;

  /// Says that a range is about to be written, which saves finding room for it page by page.
  void reserve(uint64_t offset, uint64_t size) const;
  void write(uint64_t offset, std::string_view content) const;
  /// Copies inside the kernel where it can.
  void copyFrom(const File& source, uint64_t from, uint64_t to, uint64_t size) const;

 private:
  int descriptor_;
  std::string path_;
};

struct FileRange {
  std::shared_ptr<const File> file;
  uint64_t offset = 0;
  uint64_t size = 0;
};

}  // namespace pt2opt
