#include "ir/metadata.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.h"

namespace pt2opt {

void Metadata::forEach(FunctionRef<void(std::string_view, std::string_view)> visit) const {
  for (const auto& [key, text] : entries_) visit(key, *text);
}

std::string_view Metadata::get(std::string_view key) const {
  const auto found = std::ranges::find(entries_, key, &Entry::first);
  return found == entries_.end() ? std::string_view() : *found->second;
}

void Metadata::set(std::string_view key, std::string_view text) {
  share(key, std::make_shared<const std::string>(text));
}

void Metadata::share(std::string_view key, std::shared_ptr<const std::string> text) {
  const auto place = std::ranges::lower_bound(entries_, key, std::less<>(), &Entry::first);
  if (place != entries_.end() && place->first == key) {
    place->second = std::move(text);
  } else {
    entries_.emplace(place, key, std::move(text));
  }
}

bool Metadata::erase(std::string_view key) {
  return std::erase_if(entries_, [&](const Entry& entry) { return entry.first == key; }) > 0;
}

std::vector<ModuleFrame> Metadata::moduleStack() const {
  std::vector<ModuleFrame> frames;
  for (const std::string_view frame : split(get("nn_module_stack"), ';')) {
    // "call,path,type", where a comma inside brackets separates nothing.
    std::vector<size_t> commas;
    int depth = 0;
    for (size_t i = 0; i < frame.size(); ++i) {
      if (frame[i] == '(' || frame[i] == '[') ++depth;
      if (frame[i] == ')' || frame[i] == ']') --depth;
      if (frame[i] == ',' && depth == 0) commas.push_back(i);
    }
    if (commas.size() < 2) continue;
    frames.push_back(
        {frame.substr(0, commas[0]), frame.substr(commas[0] + 1, commas[1] - commas[0] - 1)});
  }
  return frames;
}

std::string_view Metadata::modulePath() const {
  const std::vector<ModuleFrame> frames = moduleStack();
  // Export makes up this module for the calls that it adds, such as those that compute sizes.
  const bool isInRoot =
      frames.empty() || frames.back().path == "_empty_nn_module_stack_from_metadata_hook";
  return isInRoot ? std::string_view() : frames.back().path;
}

std::string Metadata::sourceLine() const {
  constexpr std::string_view kFile = "File \"";
  constexpr std::string_view kLine = "\", line ";
  const std::vector<std::string_view> lines = split(get("stack_trace"), '\n');
  std::string best;
  for (size_t i = 0; i < lines.size(); ++i) {
    const size_t file = lines[i].find(kFile);
    const size_t line = lines[i].rfind(kLine);
    if (file == std::string_view::npos || line == std::string_view::npos ||
        line < file + kFile.size()) {
      continue;
    }
    const std::string_view path = lines[i].substr(file + kFile.size(), line - file - kFile.size());
    if (!best.empty() && (contains(path, "/torch/") || path.starts_with("torch/"))) continue;

    const std::string_view number = split(lines[i].substr(line + kLine.size()), ',').front();
    best = fmt::format("{}:{}", path.substr(path.find_last_of("/\\") + 1), number);
    const std::string_view code = i + 1 < lines.size() ? lines[i + 1] : "";
    const size_t indent = code.find_first_not_of(' ');
    if (indent != std::string_view::npos && !contains(code, kFile))
      best.append(": ").append(code.substr(indent));
  }
  return best;
}

}  // namespace pt2opt
