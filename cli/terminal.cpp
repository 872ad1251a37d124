#include "cli/terminal.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "io/encoding/json_writer.h"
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

/// The Python package gets each message as a line of JSON, so that it can tell the kinds apart.
void send(std::string_view kind, std::string_view text) {
  if (isReadByPython())
    writeToStderr(fmt::format("\x1e[\"{}\", {}]\n", kind, quoteJson(text)));
  else
    writeToStderr(text);
}

void clearProgress() {
  if (std::exchange(isShowingProgress, false)) send("progress", "\r" + std::string(60, ' ') + "\r");
}

void log(spdlog::level::level_enum level, std::string_view kind, const std::string& text) {
  clearProgress();
  if (!isReadByPython())
    logger().log(level, "{}", text);
  else if (logger().should_log(level))
    send(kind, text + "\n");
}

}  // namespace

bool isReadByPython() {
  static const bool isSet = std::getenv("PT2OPT_TAG_MESSAGES") != nullptr;  // NOLINT(*-mt-unsafe)
  return isSet;
}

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
  if (wasAskedFor || logger().should_log(spdlog::level::info)) send("text", text);
}

void note(std::string_view message) { log(spdlog::level::info, "text", printable(message)); }

void warn(std::string_view message) { log(spdlog::level::warn, "warning", printable(message)); }

void fail(std::string_view message, std::string_view hint) {
  log(spdlog::level::err, "error",
      printable(message) + (hint.empty() ? "" : "\n  " + printable(hint)));
}

void progress(std::string_view task, size_t done, size_t total) {
  const bool mayBeSeen = isReadByPython() || isatty(STDERR_FILENO) != 0;
  if (!mayBeSeen || !logger().should_log(spdlog::level::info)) return;
  clearProgress();
  if (done >= total) return;
  constexpr size_t kWidth = 30;
  send("progress", fmt::format("{} [{:<{}}] {}/{}", task, std::string(kWidth * done / total, '#'),
                               kWidth, done, total));
  isShowingProgress = true;
}

}  // namespace pt2opt::cli::terminal
