#include "support/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>
#include <system_error>

namespace pt2opt {
namespace fs = std::filesystem;
namespace {

constexpr size_t kBufferBytes = size_t{1} << 20;

struct stat statusOf(const File& file) {
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) throw ioError(file.path(), "read");
  return status;
}

std::string temporaryFolder() {
  std::error_code failure;
  const fs::path folder = fs::temp_directory_path(failure);
  return failure ? "/tmp" : folder.string();
}

int openScratch(const std::string& folder) {
  std::string name = (fs::path(folder) / ".pt2opt-XXXXXX").string();
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) throw ioError(folder, "create a scratch file");
  unlink(name.c_str());
  return descriptor;
}

/// Reads a pipe to its end, and returns a scratch file with its content.
std::shared_ptr<File> drain(const File& pipe) {
  auto copy = std::make_shared<File>(openScratch(temporaryFolder()), pipe.path());
  std::string buffer(kBufferBytes, '\0');
  for (uint64_t offset = 0;;) {
    const ssize_t count = read(pipe.descriptor(), buffer.data(), buffer.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw ioError(pipe.path(), "read");
    if (count == 0) return copy;
    copy->write(offset, std::string_view(buffer).substr(0, count));
    offset += count;
  }
}

/// The contents of the pipes that were opened since File::rememberPipes(), by inode.
class DrainedPipes {
 public:
  std::shared_ptr<File> find(const std::string& path) {
    const std::scoped_lock lock(mutex_);
    struct stat status{};
    if (copies_.empty() || stat(path.c_str(), &status) != 0 || !S_ISFIFO(status.st_mode))
      return nullptr;
    const auto found = copies_.find({status.st_dev, status.st_ino});
    return found != copies_.end() ? found->second : nullptr;
  }

  std::shared_ptr<File> add(const struct stat& pipe, std::shared_ptr<File> copy) {
    const std::scoped_lock lock(mutex_);
    if (isOn) copies_[{pipe.st_dev, pipe.st_ino}] = copy;
    return copy;
  }

  std::atomic<bool> isOn = false;

 private:
  std::mutex mutex_;
  std::map<std::pair<dev_t, ino_t>, std::shared_ptr<File>> copies_;
};

DrainedPipes& drainedPipes() {
  static DrainedPipes pipes;
  return pipes;
}

}  // namespace

Error ioError(std::string_view path, std::string_view action) {
  const std::string cause = std::generic_category().message(errno);
  return {ErrorKind::Io, fmt::format("{}: cannot {}: {}", path, action, cause)};
}

bool isSameFile(const std::string& a, const std::string& b) {
  std::error_code ignored;
  const auto resolved = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  return fs::equivalent(a, b, ignored) || (!resolved(a).empty() && resolved(a) == resolved(b));
}

File::~File() { close(descriptor_); }

void File::rememberPipes() { drainedPipes().isOn = true; }

std::shared_ptr<File> File::open(const std::string& path) {
  // Look first: opening a drained pipe would wait forever for another writer.
  if (std::shared_ptr<File> copy = drainedPipes().find(path)) return copy;
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw ioError(path, "open");
  auto file = std::make_shared<File>(descriptor, path);
  const mode_t mode = statusOf(*file).st_mode;
  if (S_ISFIFO(mode)) return drainedPipes().add(statusOf(*file), drain(*file));
  if (!S_ISREG(mode)) {
    throw inputError(
        fmt::format("{}: is a {}, not a file", path, S_ISDIR(mode) ? "folder" : "device"));
  }
  return file;
}

std::shared_ptr<File> File::scratch(std::string folder) {
  if (folder.empty()) folder = temporaryFolder();
  return std::make_shared<File>(openScratch(folder), "a scratch file in " + folder);
}

uint64_t File::size() const { return statusOf(*this).st_size; }

void File::readInto(uint64_t offset, char* destination, size_t size) const {
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        pread(descriptor_, destination + done, size - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw ioError(path_, "read");
    if (count == 0) throw inputError(path_ + ": is truncated");
    done += count;
  }
}

std::string File::readText(uint64_t offset, size_t size) const {
  std::string text(size, '\0');
  readInto(offset, text.data(), size);
  return text;
}

Bytes File::load(uint64_t offset, size_t size) const {
  constexpr size_t kWorthMapping = size_t{64} << 10;
  if (size >= kWorthMapping && offset % kAlignment == 0) {
    const size_t lead = offset % static_cast<size_t>(sysconf(_SC_PAGESIZE));
    void* address = mmap(nullptr, lead + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                         descriptor_, static_cast<off_t>(offset - lead));
    if (address != MAP_FAILED) return Bytes::adoptMapping(address, lead + size).slice(lead, size);
  }
  Bytes copy = Bytes::zeros(size);
  readInto(offset, copy.data(), size);
  return copy;
}

void File::reserve(uint64_t offset, uint64_t size) const {
  if (size < kBufferBytes) return;
  // If this fails, so will the write, which names the cause.
  fallocate(descriptor_, FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset), static_cast<off_t>(size));
}

void File::write(uint64_t offset, std::string_view content) const {
  while (!content.empty()) {
    const ssize_t count =
        pwrite(descriptor_, content.data(), content.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw ioError(path_, "write");
    content.remove_prefix(count);
    offset += count;
  }
}

void File::copyFrom(const File& source, uint64_t from, uint64_t to, uint64_t size) const {
  uint64_t done = 0;
  while (done < size) {
    auto in = static_cast<off64_t>(from + done);
    auto out = static_cast<off64_t>(to + done);
    const ssize_t count =
        copy_file_range(source.descriptor_, &in, descriptor_, &out, size - done, 0);
    // The plain reads and writes below either succeed where this failed, or report the cause.
    if (count <= 0) break;
    done += count;
  }
  for (; done < size; done += kBufferBytes) {
    write(to + done, source.readText(from + done, std::min<uint64_t>(kBufferBytes, size - done)));
  }
}

}  // namespace pt2opt
