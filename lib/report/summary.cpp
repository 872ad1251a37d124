#include "report/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/ops/training.h"
#include "ir/printer.h"
#include "report/table.h"
#include "support/sizes.h"
#include "support/text.h"
#include "target/call_features.h"

namespace pt2opt {
namespace {

constexpr size_t kMostRows = 6;

std::string firstFew(std::vector<std::string> names) {
  constexpr size_t kMostNames = 3;
  const size_t more = names.size() - std::min(names.size(), kMostNames);
  names.resize(names.size() - more);
  return join(names, ", ") + (more > 0 ? fmt::format(" and {} more", more) : "");
}

/// Empty for a row-major tensor.
std::string layoutOf(const Value& input) {
  const TensorType* type = input.tensorType();
  const std::optional<Geometry> example = type != nullptr ? type->exampleGeometry() : std::nullopt;
  if (!example || example->isContiguous()) return "";
  std::vector<std::string> strides;
  for (const SymInt& stride : type->strides) strides.push_back(toString(stride));
  return fmt::format("strides [{}]{}", join(strides, ", "),
                     example->looksChannelsLast() ? ", channels-last" : "");
}

void addBytesByDType(Counts& counts, const Stored& stored, int64_t bytes) {
  std::unordered_set<StoragePtr> counted;
  int64_t rest = bytes;
  for (const auto& [path, tensor] : stored.innerTensors) {
    if (!tensor.hasValues() || !counted.insert(tensor.storage).second) continue;
    counts[nameOf(tensor.dtype)] += tensor.storage->size();
    rest -= tensor.storage->size();
  }
  if (rest > 0) counts[stored.pickled ? "pickled" : nameOf(stored.tensor.dtype)] += rest;
}

/// The entries from the largest count down.
std::vector<std::pair<std::string, int64_t>> ranked(const Counts& counts) {
  std::vector<std::pair<std::string, int64_t>> entries(counts.begin(), counts.end());
  std::ranges::stable_sort(entries, std::greater(), [](const auto& entry) { return entry.second; });
  return entries;
}

/// Bytes by module, at the shallowest depth at which the model branches enough to say something.
Counts byOuterModule(const Counts& byModule) {
  constexpr size_t kDeepest = 4;
  Counts outer;
  for (size_t depth = 1; depth <= kDeepest && outer.size() < 3; ++depth) {
    outer.clear();
    for (const auto& [path, bytes] : byModule) {
      size_t end = 0;
      for (size_t level = 0; level < depth && end != std::string::npos; ++level)
        end = path.find('.', end + 1);
      outer[path.empty() ? "(root)" : path.substr(0, end)] += bytes;
    }
  }
  return outer;
}

class Screen {
 public:
  explicit Screen(const Summary& summary) : summary_(summary), program_(summary.program) {}

  std::string draw() {
    line(summary_.path + ": " + originOf(summary_));
    if (summary_.programs.size() > 1) {
      line(fmt::format("showing '{}' of the programs {}", program_.name,
                       join(summary_.programs, ", ")));
    }
    signature();
    operators();
    tensors();
    notes();
    return std::move(text_);
  }

 private:
  void line(const std::string& content) { text_ += printable(content) + "\n"; }

  void section(const std::string& heading, const std::string& alignment, size_t count, size_t most,
               FunctionRef<std::vector<std::string>(size_t)> rowAt) {
    Table table(alignment);
    for (size_t i = 0; i < std::min(count, most); ++i) table.add(rowAt(i));
    if (count > 0) {
      text_ += heading + "\n" + table.toString() +
               (count > most ? fmt::format("  ... {} more\n", count - most) : "");
    }
  }

  void signature() {
    const std::vector<Value*> inputs = program_.inputsOfKind(InputKind::User);
    section("\ninputs", "lll", inputs.size(), 2 * kMostRows, [&](size_t i) {
      return std::vector{inputs[i]->name(), toString(inputs[i]->type()), layoutOf(*inputs[i])};
    });
    std::vector<std::string> ranges;
    for (const auto& [symbol, range] : program_.ranges) ranges.push_back(toString(range, symbol));
    if (!ranges.empty()) line("  where " + firstFew(ranges));
    section("outputs", "lll", program_.outputSpecs.size(), 2 * kMostRows,
            [&](size_t i) -> std::vector<std::string> {
              const Argument& output = program_.graph().outputs()[i].argument;
              const OutputSpec& spec = program_.outputSpecs[i];
              return {toString(output),
                      output.value() != nullptr ? toString(output.value()->type()) : "",
                      spec.kind == OutputKind::User
                          ? ""
                          : fmt::format("{} {}", nameOf(spec.kind), spec.target)};
            });
  }

  void operators() {
    const auto counts = ranked(summary_.census.operators);
    const size_t rows = (counts.size() + 1) / 2;
    const size_t shown = std::min(rows, kMostRows + 2);
    Table table("rlrl");
    for (size_t row = 0; row < shown; ++row) {
      std::vector<std::string> cells;
      for (size_t i = row; i < std::min(counts.size(), 2 * shown); i += shown)
        cells.insert(cells.end(), {withCommas(counts[i].second), counts[i].first});
      table.add(std::move(cells));
    }
    text_ += fmt::format("\n{} calls of {}\n{}", withCommas(program_.countCalls()),
                         counted(counts.size(), "operator"), table.toString());
    if (rows > shown) text_ += fmt::format("  ... {} more\n", counts.size() - (2 * shown));
  }

  void tensors() {
    std::vector<std::string> dtypes;
    for (const auto& [dtype, bytes] : ranked(summary_.census.bytesByDType))
      dtypes.push_back(dtype + " " + formatSize(bytes));
    text_ += fmt::format("\n{} in {}{}\n", formatSize(program_.storedBytes()),
                         counted(summary_.tensors.size(), "stored tensor"),
                         dtypes.empty() ? "" : ": " + join(dtypes, ", "));
    const auto modules = ranked(byOuterModule(summary_.census.bytesByModule));
    section("by module", "rl", modules.size(), kMostRows,
            [&](size_t i) { return std::vector{formatSize(modules[i].second), modules[i].first}; });
    std::vector<const Summary::TensorEntry*> largest;
    for (const Summary::TensorEntry& entry : summary_.tensors) largest.push_back(&entry);
    std::ranges::stable_sort(largest, std::greater(),
                             [](const auto* entry) { return bytesOfElements(*entry->stored); });
    largest.resize(std::min<size_t>(largest.size(), 3));
    section("largest", "rll", largest.size(), kMostRows, [&](size_t i) {
      const Stored& stored = *largest[i]->stored;
      return std::vector{formatSize(bytesOfElements(stored)), largest[i]->fqn, typeOf(stored)};
    });
  }

  void notes() {
    std::map<std::string, std::vector<std::string>> names;
    for (const Summary::TensorEntry& entry : summary_.tensors) {
      if (!entry.tiedTo.empty()) names["tied"].push_back(entry.fqn + " = " + entry.tiedTo);
      if (!entry.isUsed) names["unused"].push_back(entry.fqn);
      if (entry.stored->pickled) names["pickled"].push_back(entry.fqn);
      if (!entry.stored->pickled && !entry.stored->tensor.hasValues())
        names["without values"].push_back(entry.fqn);
    }
    for (const Node* node : summary_.complexNodes)
      names["calls on complex tensors"].push_back(node->name());
    for (const Node* node : callsInTrainingMode(program_))
      names["in training mode"].push_back(node->name());
    for (const auto& [heading, list] : names) line(fmt::format("{}: {}", heading, firstFew(list)));
  }

  const Summary& summary_;
  const Program& program_;
  std::string text_;
};

}  // namespace

int64_t bytesOfElements(const Stored& stored) {
  if (stored.innerTensors.empty()) return stored.tensor.bytes();
  int64_t bytes = 0;
  for (const auto& [path, tensor] : stored.innerTensors)
    bytes = saturatingAdd(bytes, tensor.bytes());
  return bytes;
}

std::string typeOf(const Stored& stored) {
  if (stored.innerTensors.empty()) return toString(stored.tensor);
  std::vector<std::string> parts;
  for (const auto& [path, tensor] : stored.innerTensors)
    parts.push_back(path + " " + toString(tensor));
  return fmt::format("{}({})", stored.className.substr(stored.className.rfind('.') + 1),
                     firstFew(parts));
}

std::string originOf(const Summary& summary) {
  const Origin& origin = summary.program.origin;
  return fmt::format("exported{}{}, schema {}.{}, {}",
                     origin.torchVersion.empty() ? "" : " by PyTorch " + origin.torchVersion,
                     origin.dialect.empty() ? "" : ", dialect " + origin.dialect,
                     origin.schemaMajor, origin.schemaMinor, summary.layout);
}

Census Census::of(const Program& program) {
  Census census;
  forEachNode(program.graph(), [&](const Node& node) { ++census.operators[node.op()]; });
  PayloadCounter counter;
  for (const std::string& fqn : program.stateOrder()) {
    const Stored& stored = program.state.at(fqn);
    const int64_t bytes = counter.add(stored);
    if (bytes == 0) continue;
    addBytesByDType(census.bytesByDType, stored, bytes);
    census.bytesByModule[contains(fqn, ".") ? fqn.substr(0, fqn.rfind('.')) : ""] += bytes;
  }
  return census;
}

Summary::Summary(const Program& summarized) : program(summarized), census(Census::of(summarized)) {
  std::unordered_map<std::string_view, const Value*> inputs;
  for (const auto& input : program.graph().inputs()) {
    const Value*& known = inputs[input->spec()->fqn];
    if (known == nullptr || input->isUsed()) known = input.get();
  }
  std::unordered_map<std::string_view, bool> isTarget;
  for (const OutputSpec& spec : program.outputSpecs) isTarget[spec.target] |= spec.targetsStored();
  std::unordered_map<const Storage*, std::string> firstOn;
  for (const std::string& fqn : program.stateOrder()) {
    const auto& [key, stored] = *program.state.find(fqn);
    const Value* input = inputs[key];
    TensorEntry& entry = tensors.emplace_back(
        TensorEntry{fqn, &stored, input, (input != nullptr && input->isUsed()) || isTarget[key]});
    if (!stored.tensor.hasValues() || stored.tensor.storage->size() == 0) continue;
    if (const auto [first, isNew] = firstOn.try_emplace(stored.tensor.storage.get(), fqn); !isNew)
      entry.tiedTo = first->second;
  }
  forEachNode(program.graph(), [&](const Node& node) {
    if (touchesComplex(node)) complexNodes.push_back(&node);
  });
}

std::string toText(const Summary& summary) { return Screen(summary).draw(); }

}  // namespace pt2opt
