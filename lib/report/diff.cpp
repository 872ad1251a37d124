#include "report/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "io/schema/call_structure.h"
#include "ir/printer.h"
#include "ir/tensor/relayout.h"
#include "report/summary.h"
#include "report/table.h"
#include "support/text.h"

namespace pt2opt {
namespace {

using Change = Diff::Change;
/// Names with descriptions, in order.
using Entries = std::vector<std::pair<std::string, std::string>>;

/// Matches the entries by name. `differs` gets a name and its index in `b`, and returns a note on a
/// difference that the descriptions do not show; empty if there is none.
std::vector<Change> compare(const Entries& a, const Entries& b,
                            FunctionRef<std::string(const std::string&, size_t)> differs) {
  std::unordered_map<std::string_view, size_t> places(2 * b.size());
  for (size_t i = 0; i < b.size(); ++i) places.emplace(b[i].first, i);
  std::vector<bool> isMatched(b.size());
  std::vector<Change> changes;
  for (const auto& [name, before] : a) {
    const auto match = places.find(name);
    if (match == places.end() || isMatched[match->second]) {
      changes.push_back({name, before, std::nullopt});
      continue;
    }
    isMatched[match->second] = true;
    const std::string& after = b[match->second].second;
    const std::string note = differs(name, match->second);
    if (before != after || !note.empty()) changes.push_back({name, before, after + note});
  }
  for (size_t i = 0; i < b.size(); ++i) {
    if (!isMatched[i]) changes.push_back({b[i].first, std::nullopt, b[i].second});
  }
  return changes;
}

std::string unusualStrides(const Type& type) {
  const auto* tensor = std::get_if<TensorType>(&type);
  const std::optional<Geometry> example =
      tensor != nullptr ? tensor->exampleGeometry() : std::nullopt;
  if (!example || example->isContiguous()) return "";
  std::vector<std::string> strides;
  for (const SymInt& stride : tensor->strides) strides.push_back(toString(stride));
  return " strides [" + join(strides, ", ") + "]";
}

Entries listSignature(const Program& program) {
  Entries listed;
  for (const Value* input : program.inputsOfKind(InputKind::User)) {
    listed.emplace_back(
        fmt::format("input {}", listed.size()),
        input->name() + ": " + toString(input->type()) + unusualStrides(input->type()));
  }
  for (size_t i = 0; i < program.outputSpecs.size(); ++i) {
    const Argument& output = program.graph().outputs()[i].argument;
    const OutputSpec& spec = program.outputSpecs[i];
    listed.emplace_back(
        fmt::format("output {}", i),
        (output.value() != nullptr ? toString(output.value()->type()) : toString(output)) +
            (spec.target.empty() ? "" : fmt::format(" ({} {})", nameOf(spec.kind), spec.target)));
  }
  for (const auto& [symbol, range] : program.ranges)
    listed.emplace_back("range " + symbol, toString(range, symbol));
  for (const auto& [name, structure] : {std::pair("inputs", CallStructure::ofInputs(program)),
                                        {"outputs", CallStructure::ofResults(program)}}) {
    if (structure.isKnown) listed.emplace_back(name, structure.numbered);
  }
  if (const std::vector<std::string> guards = guardsOf(program); !guards.empty())
    listed.emplace_back("guards", join(guards, "; "));
  return listed;
}

void listNodes(const Graph& graph, const std::string& prefix, Entries& listed) {
  // Calls without results have no name, and several calls may share one subgraph.
  std::unordered_map<std::string, int> counts;
  const auto numbered = [&](const std::string& name) {
    const int count = ++counts[name];
    return count == 1 ? name : fmt::format("{} #{}", name, count);
  };
  for (const Node& node : graph.nodes()) {
    std::string text = callToString(node);
    const std::string name =
        prefix + (node.results().empty() ? numbered(text) : node.results().front()->name());
    for (const auto& result : node.results())
      text += (result == node.results().front() ? " -> " : ", ") + toString(result->type());
    if (node.quantization()) text.append(" with ").append(node.metadata().get("custom"));
    listed.emplace_back(name, std::move(text));
    for (const NamedArgument& named : node.arguments()) {
      if (const auto* subgraph = named.argument.as<Subgraph>())
        listNodes(*subgraph->graph, prefix + numbered(subgraph->name) + ".", listed);
    }
  }
  std::vector<std::string> names;
  for (const auto& input : graph.inputs()) names.push_back(input->name());
  if (graph.owner() != nullptr) listed.emplace_back(prefix + "(inputs)", join(names, ", "));
  listed.emplace_back(prefix + "(outputs)", callToString(graph.exit()));
}

std::vector<Change> compareNodes(const Program& a, const Program& b) {
  Entries before;
  Entries after;
  listNodes(a.graph(), "", before);
  listNodes(b.graph(), "", after);
  size_t previous = 0;
  return compare(before, after, [&](const std::string&, size_t place) {
    return std::exchange(previous, place) > place ? " (moved)" : "";
  });
}

/// Describes each stored tensor. Ties are mentioned only among the tensors that `other` has too, so
/// that removing one name does not show as a change of another.
Entries listTensors(std::vector<Summary::TensorEntry> entries, const Program& other) {
  Entries listed;
  std::unordered_map<const Storage*, std::string> firstOn;
  std::ranges::sort(entries, {}, &Summary::TensorEntry::fqn);
  for (const Summary::TensorEntry& entry : entries) {
    const Tensor& tensor = entry.stored->tensor;
    std::string text =
        entry.input != nullptr
            ? fmt::format("{} {} ", nameOf(entry.input->spec()->kind), entry.input->name())
            : "";
    text += toString(Type(TensorType::of(tensor)));
    if (!tensor.geometry.isContiguous()) text += " strides " + toString(tensor.geometry.strides);
    if (entry.input != nullptr && !entry.input->spec()->persistent) text += " (not persistent)";
    if (tensor.hasValues() && tensor.storage->size() > 0 && other.state.contains(entry.fqn)) {
      if (const auto [first, isNew] = firstOn.try_emplace(tensor.storage.get(), entry.fqn); !isNew)
        text += " tied to " + first->second;
    }
    listed.emplace_back(entry.fqn, std::move(text));
  }
  return listed;
}

bool haveSameContent(const Stored& a, const Stored& b) {
  if (a.pickled && b.pickled) return a.pickled->read().view() == b.pickled->read().view();
  return !a.pickled && !b.pickled && haveSameElements(a.tensor, b.tensor);
}

std::string section(const std::string& heading, const std::vector<Change>& changes, size_t most) {
  if (changes.empty()) return "";
  const auto removed =
      std::ranges::count_if(changes, [](const Change& change) { return !change.after; });
  const auto added =
      std::ranges::count_if(changes, [](const Change& change) { return !change.before; });
  std::string text = fmt::format("{}: {} added, {} removed, {} changed\n", heading, added, removed,
                                 std::ssize(changes) - added - removed);
  for (size_t i = 0; i < std::min(most, changes.size()); ++i) {
    const auto& [name, before, after] = changes[i];
    if (before) text += printable(fmt::format("  - {}: {}", name, *before)) + "\n";
    if (after) text += printable(fmt::format("  + {}: {}", name, *after)) + "\n";
  }
  return changes.size() > most
             ? text + fmt::format("  ... {} more; -v shows all\n", changes.size() - most)
             : text;
}

}  // namespace

Diff::Diff(const Program& a, const Program& b)
    : signature(compare(listSignature(a), listSignature(b),
                        [](const std::string&, size_t) { return ""; })),
      nodes(compareNodes(a, b)) {
  Summary first(a);
  Summary second(b);
  tensors =
      compare(listTensors(std::move(first.tensors), b), listTensors(std::move(second.tensors), a),
              [&](const std::string& fqn, size_t) {
                return haveSameContent(a.state.at(fqn), b.state.at(fqn)) ? "" : ", other values";
              });
  std::map<std::string, OperatorCount> counts;
  for (const auto& [op, count] : first.census.operators) counts[op].before = count;
  for (const auto& [op, count] : second.census.operators) counts[op].after = count;
  for (const auto& [op, count] : counts) {
    if (count.before != count.after) operators.push_back({op, count.before, count.after});
  }
}

std::string toText(const Diff& diff, size_t most) {
  if (diff.isEmpty()) return "no differences\n";
  Table counts("lrlrr");
  for (const auto& [op, before, after] : diff.operators) {
    counts.add(
        {op, withCommas(before), "->", withCommas(after), fmt::format("{:+}", after - before)});
  }
  return section("signature", diff.signature, most) +
         (counts.empty() ? "" : "operators\n" + counts.toString()) +
         section("nodes", diff.nodes, most) + section("tensors", diff.tensors, most);
}

}  // namespace pt2opt
