#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "support/output_file.h"

namespace pt2opt::cli {
namespace {

void handle(int signal, void (*handler)(int)) {
  struct sigaction action{};
  // What the parent ignores, as `nohup` does, stays ignored.
  if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) return;
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  sigaction(signal, &action, nullptr);
}

/// Safe in a signal handler.
[[noreturn]] void abandon(std::string_view message, Exit status) {
  OutputFile::discardAll();
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
  _exit(static_cast<int>(status));
}

void handleSignals() {
  // A failed write then says what is wrong, and is handled like any other.
  handle(SIGPIPE, SIG_IGN);
  handle(SIGXFSZ, SIG_IGN);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    handle(signal, [](int caught) {
      OutputFile::discardAll();
      static_cast<void>(raise(caught));
    });
  }
  // A notebook that is restarted would else leave this process computing for nobody.
  if (terminal::isReadByPython()) prctl(PR_SET_PDEATHSIG, SIGTERM);
  handle(SIGBUS, [](int) {
    abandon("pt2opt: error: an input file shrank or failed while it was being read\n", Exit::Io);
  });
  // LibTorch checks for division by zero, but not for the smallest integer divided by -1.
  handle(SIGFPE, [](int) {
    abandon(
        "pt2opt: error: the program divides the smallest integer by -1, which traps\n"
        "  PyTorch would crash on it too; --skip keeps such a call from being folded\n",
        Exit::Input);
  });
}

Exit runGuarded(int argc, char** argv) {
  // --check reads its input twice, and a batch is read for each call.
  File::rememberPipes();
  try {
    return dispatch(argc, argv);
  } catch (const Error& error) {
    terminal::fail(error.what(), error.hint());
    return error.kind() == ErrorKind::Usage     ? Exit::Usage
           : error.kind() == ErrorKind::Differs ? Exit::Differs
           : error.kind() == ErrorKind::Input   ? Exit::Input
                                                : Exit::Io;
  } catch (const std::bad_alloc&) {
    terminal::fail("out of memory");
  } catch (const std::exception& error) {
    terminal::fail(error.what(), internalError("").hint());
  }
  return Exit::Io;
}

}  // namespace
}  // namespace pt2opt::cli

int main(int argc, char** argv) {
  pt2opt::cli::handleSignals();
  const auto status = static_cast<int>(pt2opt::cli::runGuarded(argc, argv));
  // LibTorch's static destructors take longer than most rewrites, and it may still be loading.
  static_cast<void>(std::fflush(nullptr));
  std::_Exit(status);
}
