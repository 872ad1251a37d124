#include "io/schema/call_structure.h"

#include <algorithm>
#include <numeric>

#include "io/encoding/json_reader.h"
#include "support/text.h"

namespace pt2opt {
namespace {

struct Tree {
  bool isDict() const { return isOneOf(type, {"builtins.dict", "collections.defaultdict"}); }

  /// Empty for a leaf.
  std::string type;
  /// What else tells containers of one type apart, such as the fields of a dataclass.
  std::string context;
  /// As JSON, one per child, for any kind of dict.
  std::vector<std::string> keys;
  std::vector<Tree> children;
  size_t place = 0;
};

std::vector<std::string> keysIn(const std::string& context) {
  std::vector<std::string> keys;
  const auto readKeys = [&](JsonValue& list) {
    list.items([&](JsonValue& key) { keys.push_back(key.canonical()); });
  };
  if (context.starts_with('[')) JsonDocument(context).read(readKeys);
  if (context.starts_with('{')) JsonDocument(context).readMember("dict_context", readKeys);
  return keys;
}

Tree readTree(JsonValue& json, size_t& leaves) {
  Tree tree;
  json.members([&](std::string_view key, JsonValue& member) {
    if (member.isNull()) return;
    const bool isText = member.kind() == JsonValue::Kind::String;
    if (key == "type") tree.type = member.string();
    if (key == "context") tree.context = isText ? std::string(member.string()) : member.canonical();
    if (key == "children_spec")
      member.items([&](JsonValue& child) { tree.children.push_back(readTree(child, leaves)); });
  });
  if (tree.type.empty()) tree.place = leaves++;
  // torch.fx has frozen twins of the plain containers, which PyTorch takes for the same.
  if (tree.type.ends_with(".immutable_dict")) tree.type = "builtins.dict";
  if (tree.type.ends_with(".immutable_list")) tree.type = "builtins.list";
  if (tree.isDict() || tree.type == "collections.OrderedDict") {
    tree.keys = keysIn(tree.context);
    tree.context.clear();
    json.require(tree.keys.size() == tree.children.size(), "context");
  }
  return tree;
}

/// The text that goes before and after a container's children.
std::pair<std::string, std::string> bracketsOf(const Tree& tree) {
  if (tree.type == "builtins.tuple") return {"(", tree.children.size() == 1 ? ",)" : ")"};
  if (tree.type == "builtins.list") return {"[", "]"};
  if (tree.type == "builtins.dict") return {"{", "}"};
  const bool hasContext = !isOneOf(tree.context, {"", "null"});
  return {tree.type + (hasContext ? "<" + tree.context + ">(" : "("), ")"};
}

void describe(const Tree& tree, std::vector<std::string>& path, CallStructure& structure) {
  const auto say = [&](const std::string& text) {
    structure.outline += text;
    structure.numbered += text;
  };
  if (tree.type.empty()) {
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

CallStructure read(const Program& program, std::string ModuleCall::* text, size_t count) {
  CallStructure structure;
  structure.keys.resize(count);
  try {
    Tree tree;
    size_t leaves = 0;
    // The text is "[protocol, tree]".
    JsonDocument(program.moduleCalls.empty() ? "" : program.moduleCalls.front().*text)
        .read([&](JsonValue& root) {
          root.items([&](JsonValue& item) {
            if (item.kind() == JsonValue::Kind::Object) tree = readTree(item, leaves);
          });
        });
    std::vector<std::string> path;
    if (leaves == count && (count > 0 || !tree.type.empty())) describe(tree, path, structure);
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
  return read(program, &ModuleCall::inputTree, program.inputsOfKind(InputKind::User).size());
}

CallStructure CallStructure::ofResults(const Program& program) {
  return read(program, &ModuleCall::outputTree,
              std::ranges::count_if(program.outputSpecs, &OutputSpec::reachesCaller));
}

std::vector<std::string> guardsOf(const Program& program) {
  std::vector<std::string> guards;
  JsonDocument("{" + program.passthrough.program + "}")
      .readMember("guards_code", [&](JsonValue& list) {
        if (list.kind() != JsonValue::Kind::Array) return;
        list.items([&](JsonValue& guard) {
          const bool isText = guard.kind() == JsonValue::Kind::String;
          guards.push_back(isText ? std::string(guard.string()) : guard.canonical());
        });
      });
  return guards;
}

}  // namespace pt2opt
