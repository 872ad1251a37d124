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
  handle(SIGBUS, [](int) {
    constexpr std::string_view kMessage =
        "pt2opt: error: an input file shrank or failed while it was being read\n";
    OutputFile::discardAll();
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    _exit(static_cast<int>(Exit::Io));
  });
}

Exit runGuarded(int argc, char** argv) {
  try {
    return dispatch(argc, argv);
  } catch (const Error& error) {
    terminal::fail(error.what(), error.hint());
    return error.kind() == ErrorKind::Usage   ? Exit::Usage
           : error.kind() == ErrorKind::Input ? Exit::Input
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
