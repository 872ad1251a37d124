// A library to preload. It makes the system behave as NFS does when a quota is used up: `write`
// succeeds, and only `close` or `fsync` tells that the bytes are lost.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace {

int failIfWritten(long call, int descriptor) {
  struct stat status{};
  const bool isWritten = descriptor > STDERR_FILENO && fstat(descriptor, &status) == 0 &&
                         S_ISREG(status.st_mode) && status.st_size > 0 &&
                         (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY;
  const long result = syscall(call, descriptor);
  if (!isWritten) return static_cast<int>(result);
  errno = EDQUOT;
  return -1;
}

}  // namespace

extern "C" int close(int fd) { return failIfWritten(SYS_close, fd); }
extern "C" int fsync(int fd) { return failIfWritten(SYS_fsync, fd); }
