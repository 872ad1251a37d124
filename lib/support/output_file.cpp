#include "support/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <utility>

namespace pt2opt {
namespace fs = std::filesystem;
namespace {

constexpr size_t kWriteBufferBytes = size_t{256} << 10;

/// The names that discardAll() removes. A fixed array of atomics, which a signal handler may read.
std::array<std::atomic<const char*>, 16> temporaries;

/// Puts `to` in the first slot that holds `from`. A free slot holds null.
void exchangeTemporary(const char* from, const char* to) {
  for (auto& slot : temporaries) {
    const char* expected = from;
    if (slot.compare_exchange_strong(expected, to)) return;
  }
}

/// Unlike fs::canonical, this also follows a link to a file that does not exist yet.
fs::path followLinks(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code ignored;
  for (int i = 0; i < kMostLinks && fs::is_symlink(path, ignored); ++i) {
    path = path.parent_path() / fs::read_symlink(path, ignored);
  }
  return path;
}

/// Gives a new file the mode, owner and group of the file that it replaces. Only root may change
/// the owner, so if that fails, it tries the group alone.
void takeOverRights(int descriptor, const struct stat& earlier) {
  fchmod(descriptor, earlier.st_mode & ACCESSPERMS);
  for (const uid_t owner : {earlier.st_uid, static_cast<uid_t>(-1)}) {
    if (fchown(descriptor, owner, earlier.st_gid) == 0) return;
  }
}

}  // namespace

OutputFile::OutputFile(const std::string& path) : target_(followLinks(path)) {
  const fs::path parent = fs::path(target_).parent_path();
  folder_ = parent.empty() ? "." : parent.string();

  struct stat earlier{};
  const bool replaces = stat(target_.c_str(), &earlier) == 0;
  if (!replaces && errno != ENOENT) throw ioError(path, "write");
  if (replaces && !S_ISREG(earlier.st_mode)) {
    throw Error(ErrorKind::Io, path + ": cannot write: it exists and is not a regular file");
  }

  constexpr mode_t kMode = 0666;
  const bool canLinkLater = access("/proc/self/fd", F_OK) == 0;
  int descriptor = canLinkLater ? open(folder_.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, kMode) : -1;
  if (descriptor < 0) {
    nameTemporary();
    descriptor = open(temporary_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, kMode);
  }
  if (descriptor < 0) {
    forgetTemporary();
    throw ioError(path, "write");
  }
  file_ = std::make_shared<File>(descriptor, path);
  if (replaces) takeOverRights(descriptor, earlier);
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
  forgetTemporary();
}

void OutputFile::append(std::string_view content) {
  if (buffer_.size() + content.size() > kWriteBufferBytes) flush();
  if (content.size() > kWriteBufferBytes) {
    file_->write(position_, content);
  } else {
    buffer_ += content;
  }
  position_ += content.size();
}

void OutputFile::append(const FileRange& range) {
  if (range.size < kWriteBufferBytes / 8) {
    append(range.file->readText(range.offset, range.size));
  } else {
    file_->copyFrom(*range.file, range.offset, skip(range.size), range.size);
  }
}

uint64_t OutputFile::skip(uint64_t size) {
  flush();
  file_->reserve(position_, size);
  return std::exchange(position_, position_ + size);
}

void OutputFile::overwrite(uint64_t offset, std::string_view content) {
  const uint64_t buffered = position_ - buffer_.size();
  if (content.empty()) return;
  if (offset >= buffered) {
    buffer_.replace(offset - buffered, content.size(), content);
    return;
  }
  if (offset + content.size() > buffered) flush();
  file_->write(offset, content);
}

void OutputFile::rewind(uint64_t offset) {
  // The file is truncated only in complete(), if at all: once a file has been truncated to zero,
  // ext4 writes it out to the disk on close, which is slow.
  flush();
  position_ = offset;
}

FileRange OutputFile::writtenSince(uint64_t offset) {
  flush();
  return {file_, offset, position_ - offset};
}

void OutputFile::flush() {
  file_->write(position_ - buffer_.size(), buffer_);
  buffer_.clear();
}

void OutputFile::complete() {
  flush();
  if (file_->size() > position_ &&
      ftruncate(file_->descriptor(), static_cast<off_t>(position_)) != 0)
    throw ioError(path(), "write");
  // NFS may report a failed write only when the file is closed. A nameless file has to stay open,
  // so a second descriptor of it is closed instead.
  if (close(dup(file_->descriptor())) != 0) throw ioError(path(), "write");
}

void OutputFile::sync() {
  complete();
  if (fsync(file_->descriptor()) != 0) throw ioError(path(), "write");
}

void OutputFile::commit() {
  complete();
  if (temporary_.empty()) {
    const std::string self = fmt::format("/proc/self/fd/{}", file_->descriptor());
    const auto linkAs = [&](const std::string& name) {
      return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    };
    if (linkAs(target_)) return;
    nameTemporary();
    if (!linkAs(temporary_)) throw ioError(path(), "write");
  }
  // On ext4, a rename onto a file waits while the new one is sent to the disk. A swap does not.
  if (renameat2(AT_FDCWD, temporary_.c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) == 0) {
    unlink(temporary_.c_str());
  } else if (std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    throw ioError(path(), "write");
  }
  forgetTemporary();
}

void OutputFile::discardAll() noexcept {
  for (auto& slot : temporaries) {
    if (const char* name = slot.load()) unlink(name);
  }
}

void OutputFile::nameTemporary() {
  temporary_ = fmt::format("{}/.pt2opt-{}-{:08x}", folder_, getpid(), std::random_device()());
  exchangeTemporary(nullptr, temporary_.c_str());
}

void OutputFile::forgetTemporary() {
  exchangeTemporary(temporary_.c_str(), nullptr);
  temporary_.clear();
}

}  // namespace pt2opt
