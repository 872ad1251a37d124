#include "io/schema/pytree.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/encoding/json_reader.h"
#include "io/encoding/json_writer.h"
#include "support/text.h"

namespace pt2opt {
namespace {

std::vector<std::string> keysIn(const std::string& context) {
  std::vector<std::string> keys;
  const auto readKeys = [&](JsonValue& list) {
    list.items([&](JsonValue& key) { keys.push_back(key.canonical()); });
  };
  if (context.starts_with('[')) JsonDocument(context).read(readKeys);
  if (context.starts_with('{')) JsonDocument(context).readMember("dict_context", readKeys);
  return keys;
}

Pytree readTree(JsonValue& json, size_t& leaves) {
  Pytree tree;
  json.members([&](std::string_view key, JsonValue& member) {
    if (member.isNull()) return;
    const bool isText = member.kind() == JsonValue::Kind::String;
    if (key == "type") tree.type = member.string();
    if (key == "context") tree.context = isText ? std::string(member.string()) : member.canonical();
    if (key == "type") tree.savedType = quoteJson(tree.type);
    if (key == "context") tree.savedContext = isText ? quoteJson(tree.context) : tree.context;
    if (key == "children_spec")
      member.items([&](JsonValue& child) { tree.children.push_back(readTree(child, leaves)); });
  });
  if (tree.isLeaf()) tree.place = leaves++;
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

std::string toJson(const Pytree& tree) {
  std::vector<std::string> children;
  for (const Pytree& child : tree.children) children.push_back(toJson(child));
  return fmt::format(R"({{"type": {}, "context": {}, "children_spec": [{}]}})", tree.savedType,
                     tree.savedContext, join(children, ", "));
}

}  // namespace

bool Pytree::isDict() const { return isOneOf(type, {"builtins.dict", "collections.defaultdict"}); }

bool Pytree::isSequence() const { return isOneOf(type, {"builtins.tuple", "builtins.list"}); }

Pytree readPytree(const std::string& text, size_t& leaves) {
  Pytree tree;
  JsonDocument(text).read([&](JsonValue& root) {
    root.items([&](JsonValue& item) {
      if (item.kind() == JsonValue::Kind::Object) tree = readTree(item, leaves);
    });
  });
  return tree;
}

std::string writePytree(const Pytree& tree) { return "[1, " + toJson(tree) + "]"; }

bool eraseLeaf(Pytree& tree, size_t place) {
  const auto leaf = std::ranges::find_if(
      tree.children, [&](const Pytree& child) { return child.isLeaf() && child.place == place; });
  if (leaf == tree.children.end())
    return std::ranges::any_of(tree.children,
                               [&](Pytree& child) { return eraseLeaf(child, place); });
  if (isOneOf(tree.type, {"builtins.dict", "collections.OrderedDict"})) {
    tree.keys.erase(tree.keys.begin() + (leaf - tree.children.begin()));
    tree.savedContext = quoteJson("[" + join(tree.keys, ", ") + "]");
  } else if (!tree.isSequence()) {
    return false;
  }
  tree.children.erase(leaf);
  return true;
}

}  // namespace pt2opt
