#include "io/schema/call_structure.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "io/encoding/json_reader.h"
#include "io/schema/passthrough.h"
#include "io/schema/pytree.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// The text that goes before and after a container's children.
std::pair<std::string, std::string> bracketsOf(const Pytree& tree) {
  if (tree.type == "builtins.tuple") return {"(", tree.children.size() == 1 ? ",)" : ")"};
  if (tree.type == "builtins.list") return {"[", "]"};
  if (tree.type == "builtins.dict") return {"{", "}"};
  const bool hasContext = !isOneOf(tree.context, {"", "null"});
  return {tree.type + (hasContext ? "<" + tree.context + ">(" : "("), ")"};
}

/// Adds `tree` to every field of `structure` but `isKnown`. `path` has the keys that lead to it.
void describe(const Pytree& tree, std::vector<std::string>& path, CallStructure& structure) {
  const auto say = [&](const std::string& text) {
    structure.outline += text;
    structure.numbered += text;
  };
  if (tree.isLeaf()) {
    structure.outline += '*';
    structure.numbered += std::to_string(tree.place);
    structure.order.push_back(tree.place);
    structure.keys[tree.place] = path;
    return;
  }
  std::vector<size_t> order(tree.children.size());
  std::iota(order.begin(), order.end(), size_t{0});
  if (tree.isDict()) std::ranges::sort(order, {}, [&](size_t i) { return tree.keys[i]; });
  const auto [opening, closing] = bracketsOf(tree);
  say(opening);
  for (const size_t i : order) {
    if (i != order.front()) say(", ");
    if (!tree.keys.empty()) {
      const std::string& key = tree.keys[i];
      say(key + ": ");
      path.push_back(key.starts_with('"') ? key.substr(1, key.size() - 2) : key);
    }
    describe(tree.children[i], path, structure);
    if (!tree.keys.empty()) path.pop_back();
  }
  say(closing);
}

/// The tree of a program's inputs if it is known, and is a pair of `args` and `kwargs`.
std::optional<Pytree> treeOfArguments(const Program& program) {
  if (!CallStructure::ofInputs(program).isKnown) return std::nullopt;
  size_t leaves = 0;
  Pytree tree = readPytree(program.moduleCalls.front().inputTree, leaves);
  const bool isPair =
      tree.children.size() == 2 && tree.children[0].isSequence() && tree.children[1].isDict();
  return isPair ? std::optional(std::move(tree)) : std::nullopt;
}

/// A dict key as Python writes it. This is wrong for a key with a quote or an escape, which is
/// harmless: its path then matches no guard.
std::string keyInPython(const std::string& json) { return replaceAll(json, "\"", "'"); }

/// The names of `forward`'s arguments, positional ones first; empty if the file has none.
std::vector<std::string> savedArgumentNames(const Program& program) {
  std::vector<std::string> names;
  visitMember(program.moduleCalls.front().signaturePassthrough, "forward_arg_names",
              [&](JsonValue& list) {
                if (!list.isNull())
                  list.items([&](JsonValue& name) { names.emplace_back(name.string()); });
              });
  return names;
}

void addPaths(const Pytree& tree, const std::string& path, std::vector<std::string>& paths) {
  if (tree.isLeaf()) paths[tree.place] = path;
  if (!tree.isSequence() && tree.keys.empty()) return;
  for (size_t i = 0; i < tree.children.size(); ++i) {
    const std::string key = tree.isSequence() ? std::to_string(i) : keyInPython(tree.keys[i]);
    addPaths(tree.children[i], fmt::format("{}[{}]", path, key), paths);
  }
}

/// The strings and numbers in a JSON list, as text. The context of a dataclass is two lists, the
/// fields that have values and those that are None, and gives the names in the first.
std::vector<std::string> namesIn(JsonValue& list) {
  std::vector<std::string> names;
  bool hasEnded = false;
  list.items([&](JsonValue& item) {
    if (hasEnded) return;
    hasEnded = item.kind() == JsonValue::Kind::Array;
    if (hasEnded)
      names = namesIn(item);
    else
      names.push_back(item.kind() == JsonValue::Kind::String ? std::string(item.string())
                                                             : item.canonical());
  });
  return names;
}

/// The keys or field names of a container's children, or else their indexes.
std::vector<std::string> namesOfChildren(const Pytree& tree, const Program& program) {
  std::vector<std::string> names;
  const auto read = [&](JsonValue& list) { names = namesIn(list); };
  const auto readFields = [&](std::string_view type, JsonValue& entry) {
    if (type == tree.context) entry.members([&](std::string_view, JsonValue& list) { read(list); });
  };
  try {
    if (tree.type == "collections.namedtuple") {
      visitMember(program.passthrough.module, "treespec_namedtuple_fields",
                  [&](JsonValue& all) { all.members(readFields); });
    } else if (!tree.keys.empty() || tree.context.starts_with('[')) {
      JsonDocument(tree.keys.empty() ? tree.context : "[" + join(tree.keys, ",") + "]").read(read);
    }
  } catch (const Error& error) {
    // A class of the user's may have any text for its context.
    if (error.kind() != ErrorKind::Input) throw;
  }
  if (names.size() == tree.children.size()) return names;
  names.clear();
  while (names.size() < tree.children.size()) names.push_back(std::to_string(names.size()));
  return names;
}

void addResultPaths(const Pytree& tree, const std::string& prefix, const Program& program,
                    std::vector<std::string>& paths) {
  const std::vector<std::string> names = namesOfChildren(tree, program);
  for (size_t i = 0; i < names.size(); ++i) {
    const Pytree& child = tree.children[i];
    if (child.isLeaf())
      paths[child.place] = prefix + names[i];
    else
      addResultPaths(child, prefix + names[i] + ".", program, paths);
  }
}

CallStructure structureOf(const Program& program, std::string ModuleCall::* text, size_t count) {
  CallStructure structure;
  structure.keys.resize(count);
  try {
    size_t leaves = 0;
    const Pytree tree =
        readPytree(program.moduleCalls.empty() ? "" : program.moduleCalls.front().*text, leaves);
    std::vector<std::string> path;
    if (leaves == count && (count > 0 || !tree.isLeaf())) describe(tree, path, structure);
    structure.isKnown = structure.order.size() == count && !structure.outline.empty();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
  }
  if (structure.isKnown) return structure;
  structure = {.order = std::vector<size_t>(count), .keys = decltype(structure.keys)(count)};
  std::iota(structure.order.begin(), structure.order.end(), size_t{0});
  return structure;
}

}  // namespace

CallStructure CallStructure::ofInputs(const Program& program) {
  return structureOf(program, &ModuleCall::inputTree, program.inputsOfKind(InputKind::User).size());
}

CallStructure CallStructure::ofResults(const Program& program) {
  return structureOf(program, &ModuleCall::outputTree,
                     std::ranges::count_if(program.outputSpecs, &OutputSpec::reachesCaller));
}

std::vector<std::string> pathsOfInputs(const Program& program) {
  std::vector<std::string> paths(program.inputsOfKind(InputKind::User).size());
  const std::optional<Pytree> tree = treeOfArguments(program);
  if (!tree) return paths;
  const std::vector<std::string> names = savedArgumentNames(program);
  size_t index = 0;
  for (const Pytree& group : tree->children) {
    for (size_t i = 0; i < group.children.size(); ++i, ++index) {
      const std::string name = index < names.size() ? "'" + names[index] + "'"
                               : group.isDict()     ? keyInPython(group.keys[i])
                                                    : fmt::format("'arg_{}'", i);
      addPaths(group.children[i], "L[" + name + "]", paths);
    }
  }
  return paths;
}

std::vector<std::string> pathsOfResults(const Program& program) {
  const CallStructure structure = CallStructure::ofResults(program);
  std::vector<std::string> paths;
  while (paths.size() < structure.order.size()) paths.push_back(std::to_string(paths.size()));
  size_t leaves = 0;
  if (structure.isKnown)
    addResultPaths(readPytree(program.moduleCalls.front().outputTree, leaves), "", program, paths);
  // The paths become keys in safetensors files, which reserve this one.
  std::set<std::string> taken = {"__metadata__"};
  for (std::string& path : paths) {
    while (!taken.insert(path).second) path += '\'';
  }
  return paths;
}

std::optional<ForwardArguments> argumentsWithout(const Program& program, size_t place) {
  std::optional<Pytree> tree = treeOfArguments(program);
  if (!tree) return std::nullopt;
  std::vector<std::string> names;
  const std::vector<std::string> saved = savedArgumentNames(program);
  auto name = saved.begin();
  for (const Pytree& group : tree->children) {
    for (const Pytree& argument : group.children) {
      if (name == saved.end()) break;
      if (!argument.isLeaf() || argument.place != place) names.push_back(*name);
      ++name;
    }
  }
  if (!eraseLeaf(*tree, place)) return std::nullopt;
  return ForwardArguments{writePytree(*tree), std::move(names)};
}

std::vector<std::string> guardsOf(const Program& program) {
  std::vector<std::string> guards;
  visitMember(program.passthrough.program, "guards_code", [&](JsonValue& list) {
    if (list.kind() != JsonValue::Kind::Array) return;
    list.items([&](JsonValue& guard) {
      const bool isText = guard.kind() == JsonValue::Kind::String;
      guards.push_back(isText ? std::string(guard.string()) : guard.canonical());
    });
  });
  return guards;
}

}  // namespace pt2opt
