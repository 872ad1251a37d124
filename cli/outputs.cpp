#include "cli/outputs.h"

#include <algorithm>

#include "check/comparison_text.h"
#include "cli/terminal.h"
#include "support/text.h"

namespace pt2opt::cli {
namespace {

bool isHtml(const std::string& report) {
  const std::string name = lowercase(report);
  if (name.ends_with(".html") || name.ends_with(".htm") || name.ends_with(".json"))
    return !name.ends_with(".json");
  throw usageError(report + ": its extension does not say which report to write",
                   "end it in .json or .html");
}

bool isAmong(const std::string& path, const std::vector<std::string>& others) {
  return std::ranges::any_of(others, [&](const auto& other) { return isSameFile(path, other); });
}

}  // namespace

Outputs::Outputs(const std::vector<Package>& inputs) {
  for (const Package& input : inputs)
    read.insert(read.end(), input.paths.begin(), input.paths.end());
}

void Outputs::willRead(const std::string& path) {
  if (isAmong(path, written)) throw usageError(path + ": is an input, and would be overwritten");
  read.push_back(path);
}

void Outputs::willWrite(const std::string& path) {
  if (isAmong(path, read)) throw usageError(path + ": is an input, and would be overwritten");
  if (isAmong(path, written)) throw usageError(path + ": would be written twice", clashHint);
  written.push_back(path);
}

void Outputs::deliver(std::unique_ptr<OutputFile> file) {
  file->complete();
  delivered_.push_back(std::move(file));
}

void Outputs::openReports(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    isHtml(path);
    willWrite(path);
    reports_.push_back(std::make_unique<OutputFile>(path));
  }
}

void Outputs::writeReports(FunctionRef<std::string()> html, FunctionRef<std::string()> json) {
  for (std::unique_ptr<OutputFile>& file : std::exchange(reports_, {})) {
    file->append(isHtml(file->path()) ? html() : json());
    deliver(std::move(file));
  }
}

void Outputs::commit() {
  for (const std::unique_ptr<OutputFile>& file : delivered_) file->commit();
}

void Outputs::warn(const std::string& message) { terminal::warn(message); }

void Outputs::show(const std::string& text) { terminal::print(text); }

void Outputs::inform(const std::string& message) { terminal::inform(printable(message) + "\n"); }

void Outputs::progress(std::string_view task, size_t done, size_t total) {
  terminal::progress(task, done, total);
}

void warnOfNan(const Comparison& comparison) {
  if (const std::string warning = nanWarningOf(comparison); !warning.empty())
    terminal::warn(warning);
}

}  // namespace pt2opt::cli
