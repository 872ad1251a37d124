#include "cli/terminal.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "support/file.h"
#include "support/text.h"

namespace pt2opt::cli::terminal {
namespace {

bool isShowingProgress = false;

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    const char* noColor = std::getenv("NO_COLOR");  // NOLINT(concurrency-mt-unsafe)
    const auto mode = noColor != nullptr && *noColor != '\0' ? spdlog::color_mode::never
                                                             : spdlog::color_mode::automatic;
    spdlog::logger made("pt2opt", std::make_shared<spdlog::sinks::ansicolor_stderr_sink_mt>(mode));
    made.set_pattern("%n: %^%l%$: %v");
    return made;
  }();
  return instance;
}

void writeToStderr(std::string_view text) {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

void clearProgress() {
  if (std::exchange(isShowingProgress, false)) writeToStderr("\r" + std::string(60, ' ') + "\r");
}

void log(spdlog::level::level_enum level, std::string_view message) {
  clearProgress();
  logger().log(level, "{}", printable(message));
}

}  // namespace

void setVerbosity(Verbosity verbosity) {
  logger().set_level(verbosity == Verbosity::Quiet     ? spdlog::level::err
                     : verbosity == Verbosity::Verbose ? spdlog::level::debug
                                                       : spdlog::level::info);
}

bool isVerbose() { return logger().should_log(spdlog::level::debug); }

void print(std::string_view text) {
  clearProgress();
  while (!text.empty()) {
    const ssize_t count = write(STDOUT_FILENO, text.data(), text.size());
    if (count < 0 && errno == EPIPE) return;
    if (count < 0 && errno != EINTR) throw ioError("standard output", "write");
    if (count > 0) text.remove_prefix(count);
  }
}

void inform(std::string_view text, bool wasAskedFor) {
  clearProgress();
  if (wasAskedFor || logger().should_log(spdlog::level::info)) writeToStderr(text);
}

void note(std::string_view message) { log(spdlog::level::info, message); }

void warn(std::string_view message) { log(spdlog::level::warn, message); }

void fail(std::string_view message, std::string_view hint) {
  log(spdlog::level::err, message);
  if (!hint.empty()) writeToStderr("  " + printable(hint) + "\n");
}

void progress(std::string_view task, size_t done, size_t total) {
  if (isatty(STDERR_FILENO) == 0 || !logger().should_log(spdlog::level::info)) return;
  clearProgress();
  if (done >= total) return;
  constexpr size_t kWidth = 30;
  writeToStderr(fmt::format("{} [{:<{}}] {}/{}", task, std::string(kWidth * done / total, '#'),
                            kWidth, done, total));
  isShowingProgress = true;
}

}  // namespace pt2opt::cli::terminal
