#include "support/child_process.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "support/file.h"

namespace pt2opt {
namespace {

/// The child appends this to its answer, so that the parent can tell a whole one from a crash.
constexpr char kEnd = '.';

[[noreturn]] void answer(FunctionRef<std::string()> work, const File& file) noexcept {
  // The child dies with its parent. If it crashes it prints nothing, dumps no core, and skips the
  // parent's signal handlers, which would remove the parent's temporary files.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_DUMPABLE, 0);
  dup2(memfd_create("stderr", 0), STDERR_FILENO);
  for (const int number : {SIGFPE, SIGBUS}) static_cast<void>(std::signal(number, SIG_DFL));
  file.write(0, work() + kEnd);
  _exit(0);
}

}  // namespace

std::optional<std::string> inChildProcess(FunctionRef<std::string()> work) {
  const File file(memfd_create("answer", MFD_CLOEXEC), "the answer of a child process");
  const pid_t child = file.descriptor() < 0 ? -1 : fork();
  if (child < 0) throw ioError("pt2opt", "start a process");
  if (child == 0) answer(work, file);
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  std::string text = file.readText(0, file.size());
  if (!text.ends_with(kEnd)) return std::nullopt;
  text.pop_back();
  return text;
}

}  // namespace pt2opt
