#pragma once

#include <string_view>

/// Results go to stdout and messages to stderr. Colour and progress are only for a terminal.
namespace pt2opt::cli::terminal {

enum class Verbosity : unsigned char { Quiet, Normal, Verbose };

/// Whether the Python package has started this process.
bool isReadByPython();

void setVerbosity(Verbosity verbosity);
bool isVerbose();

/// Writes to stdout. A reader that has gone away is no error.
void print(std::string_view text);
/// Lines for stderr that are already safe to show. -q silences them, unless they were asked for.
void inform(std::string_view text, bool wasAskedFor = false);

/// One line each, shown as text whatever is in it.
void note(std::string_view message);
void warn(std::string_view message);
void fail(std::string_view message, std::string_view hint = {});

void progress(std::string_view task, size_t done, size_t total);

}  // namespace pt2opt::cli::terminal
