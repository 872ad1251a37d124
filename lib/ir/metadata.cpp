#include "ir/metadata.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.h"

namespace pt2opt {
namespace {

template <class Text>
void setSorted(std::vector<std::pair<std::string, Text>>& entries, std::string_view key,
               Text text) {
  const auto place =
      std::ranges::lower_bound(entries, key, std::less<>(), &std::pair<std::string, Text>::first);
  if (place != entries.end() && place->first == key)
    place->second = std::move(text);
  else
    entries.emplace(place, key, std::move(text));
}

}  // namespace

void Metadata::forEach(FunctionRef<void(std::string_view, std::string_view)> visit) const {
  for (const auto& [key, text] : shared_) visit(key, *text);
}

const std::vector<Metadata::Entry>& Metadata::entries() const {
  if (copies_.empty())
    forEach([&](std::string_view key, std::string_view text) { copies_.emplace_back(key, text); });
  return copies_;
}

std::string_view Metadata::get(std::string_view key) const {
  const auto found = std::ranges::find(shared_, key, &SharedEntry::first);
  return found == shared_.end() ? std::string_view() : *found->second;
}

void Metadata::set(std::string_view key, std::string_view text) {
  share(key, std::make_shared<const std::string>(text));
}

void Metadata::share(std::string_view key, std::shared_ptr<const std::string> text) {
  // The key may lie in either list, where the first change could move it.
  const std::string ownKey(key);
  if (!copies_.empty()) setSorted(copies_, ownKey, *text);
  setSorted(shared_, ownKey, std::move(text));
}

bool Metadata::erase(std::string_view key) {
  const auto hasKey = [ownKey = std::string(key)](const auto& entry) {
    return entry.first == ownKey;
  };
  std::erase_if(copies_, hasKey);
  return std::erase_if(shared_, hasKey) > 0;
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
