#include "io/schema/graph_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "io/schema/qparams_json.h"
#include "io/schema/tags.h"
#include "ir/mutation.h"
#include "support/text.h"

namespace pt2opt {
namespace {

bool isScalarTag(std::string_view tag) {
  return std::ranges::count(schema::kScalarTags, tag, &schema::ScalarTag::tag) > 0;
}

ObjectType readObjectType(JsonValue& json) {
  ObjectType type;
  json.members([&](std::string_view key, JsonValue& member) {
    if (key == "class_fqn") type.className = member.string();
  });
  return type;
}

}  // namespace

void GraphReader::read(JsonValue& json) {
  mutate(graph_).hasFloatTable = false;
  std::vector<std::string_view> missing = {"inputs", "nodes", "outputs"};
  mutate(graph_).passthrough = json.knownMembers([&](std::string_view key, JsonValue& member) {
    std::erase(missing, key);
    if (key == "inputs")
      member.items([&](JsonValue& item) { readInput(item); });
    else if (key == "nodes")
      member.items([&](JsonValue& item) { readNode(item); });
    else if (key == "outputs")
      readOutputs(member);
    else
      return readTypes(key, member);
    return true;
  });
  for (const std::string_view key : missing) json.require(false, key);
}

void GraphReader::finish() {
  std::set<std::string> faults;
  for (auto& [text, name] : names_) {
    const auto global = name.undefined ? globals_.find(text) : globals_.end();
    if (name.undefined && name.value->isUsed() && global == globals_.end()) {
      faults.insert(fmt::format("'{}' is used but never defined", text));
    } else if (global != globals_.end()) {
      if (name.hasType) mutate(*global->second).type = name.value->type();
      if (name.value->isPinned()) mutate(*global->second).pin();
      mutate(*name.value).replaceUsesWith(*global->second);
    } else if (name.undefined) {
      mutate(graph_).spareTypes.emplace_back(text, name.value->type());
    } else if (!name.hasType) {
      faults.insert(
          fmt::format("'{}' has no entry in tensor_values or the other value tables", text));
    }
  }
  if (!faults.empty()) throw inputError(*faults.begin());
  std::ranges::sort(mutate(graph_).spareTypes, {}, [](const auto& spare) { return spare.first; });
}

GraphReader::Name& GraphReader::mention(std::string_view name) {
  if (const auto found = names_.find(name); found != names_.end()) return found->second;
  std::unique_ptr<Value> value = mutate(graph_).makeValue(std::string(name));
  Name& entry = names_[value->name()];
  entry = {value.get(), std::move(value)};
  return entry;
}

std::unique_ptr<Value> GraphReader::define(const Value& value, const JsonValue& place) {
  Name& name = mention(value.name());
  if (!name.undefined)
    throw place.error(fmt::format("the name '{}' is defined twice", value.name()));
  return std::move(name.undefined);
}

Argument GraphReader::readArgument(JsonValue& json) {
  Argument argument;
  json.variant([&](std::string_view tag, JsonValue& body) { argument = readTagged(tag, body); });
  return argument;
}

Argument GraphReader::readTagged(std::string_view tag, JsonValue& body) {
  if (tag == "as_tensor" || tag == "as_custom_obj") return readNamed(body);
  if (std::optional<Literal> literal = readLiteral(tag, body, origin_))
    return {std::move(*literal)};
  if (tag == "as_graph") return readSubgraph(body);
  if (tag == "as_name") return Argument::of(*mention(body.string()).value);
  if (isScalarTag(tag)) return readArgument(body);

  const auto* known = std::ranges::find(schema::kListTags, tag, &schema::ListTag::tag);
  if (known == schema::kListTags.end()) return readOpaque(tag, body);
  List list{.of = known->of};
  const auto readItem = [&](JsonValue& item) {
    list.items.push_back(known->itemTag.empty() ? readArgument(item)
                                                : readTagged(known->itemTag, item));
    if (list.items.back().as<Subgraph>() != nullptr)
      throw item.error("a subgraph inside a list is not supported");
  };
  if (known->of == List::Of::NamedArguments) {
    body.members([&](std::string_view key, JsonValue& member) {
      list.keys.emplace_back(key);
      readItem(member);
    });
  } else {
    body.items(readItem);
  }
  return {std::move(list)};
}

Argument GraphReader::readNamed(JsonValue& body) {
  Name* name = nullptr;
  std::optional<ObjectType> object;
  body.members([&](std::string_view key, JsonValue& member) {
    if (key == "name") name = &mention(member.string());
    if (key == "class_fqn") object = {std::string(member.string())};
  });
  if (name == nullptr) throw body.error("'name' is missing");
  if (object) {
    mutate(*name->value).type = *object;
    name->hasType = true;
  }
  return Argument::of(*name->value);
}

Argument GraphReader::readSubgraph(JsonValue& body) {
  Subgraph subgraph;
  body.members([&](std::string_view key, JsonValue& member) {
    if (key == "name") subgraph.name = member.string();
    if (key != "graph") return;
    subgraph.graph = std::make_shared<Graph>(graph_.ids());
    GraphReader inner(*subgraph.graph, origin_, globals_);
    inner.read(member);
    inner.finish();
  });
  body.require(subgraph.graph != nullptr, "graph");
  return {std::move(subgraph)};
}

Argument GraphReader::readOpaque(std::string_view tag, JsonValue& body) {
  OpaqueArgument opaque{.tag = std::string(tag), .body = body.canonical()};
  for (const std::string_view word : split(opaque.body, '"')) {
    const auto found = names_.find(word);
    if (found != names_.end() && !found->second.undefined)
      opaque.mentions.push_back(mutate(*found->second.value).pin());
  }
  return {std::move(opaque)};
}

NamedArgument GraphReader::readNamedArgument(JsonValue& json) {
  NamedArgument named;
  bool hasArgument = false;
  named.passthrough = json.knownMembers([&](std::string_view key, JsonValue& member) {
    hasArgument |= key == "arg";
    if (key == "name")
      named.name = member.string();
    else if (key == "arg")
      named.argument = readArgument(member);
    else if (key == "kind" && !member.isNull())
      named.passed = static_cast<NamedArgument::Passed>(member.integer());
    else
      return false;
    return true;
  });
  json.require(hasArgument, "arg");
  return named;
}

void GraphReader::readInput(JsonValue& json) {
  const Argument input = readArgument(json);
  if (const auto* literal = input.as<Literal>()) {
    mutate(graph_).addInput("", *literal);
  } else if (input.value() != nullptr) {
    mutate(graph_).addInput(define(*input.value(), json));
  } else {
    throw json.error("this kind of graph input is not supported");
  }
}

void GraphReader::readOutputs(JsonValue& json) {
  mutate(graph_.exit()).editArguments([&](std::vector<NamedArgument>& outputs) {
    json.items([&](JsonValue& item) {
      const Argument& output =
          outputs.emplace_back(NamedArgument{.argument = readArgument(item)}).argument;
      if (output.as<OpaqueArgument>() != nullptr || output.as<Subgraph>() != nullptr) {
        throw item.error("this kind of graph output is not supported");
      }
    });
  });
}

void GraphReader::readNode(JsonValue& json) {
  Node& node = mutate(graph_).append();
  mutate(node).passthrough = json.knownMembers([&](std::string_view key, JsonValue& member) {
    if (key == "target") {
      mutate(node).setTarget(std::string(member.string()));
    } else if (key == "inputs") {
      mutate(node).editArguments([&](std::vector<NamedArgument>& arguments) {
        member.items([&](JsonValue& item) { arguments.push_back(readNamedArgument(item)); });
      });
    } else if (key == "outputs") {
      member.items([&](JsonValue& item) { readReturn(item, node); });
    } else if (key == "metadata") {
      member.members([&](std::string_view name, JsonValue& text) {
        mutate(node).metadata.share(name, text.sharedString());
      });
    } else if (key == "name" && !member.isNull()) {
      mutate(node).ownName = member.string();
    } else {
      return false;
    }
    return true;
  });
  json.require(!node.target().empty(), "target");
  mutate(node).quantization = readQuantAnnotation(node);
}

void GraphReader::readReturn(JsonValue& json, Node& node) {
  const Argument returned = readArgument(json);
  std::vector<std::unique_ptr<Value>> values;
  for (const Value* value : valuesIn(returned)) values.push_back(define(*value, json));
  const auto* list = returned.as<List>();
  if (returned.value() != nullptr) {
    mutate(node).addReturn(Return::Form::Single, std::move(values));
  } else if (list != nullptr && list->items.size() == values.size() && list->keys.empty()) {
    mutate(node).addReturn(Return::Form::List, std::move(values));
  } else if (returned.literal<None>() != nullptr) {
    mutate(node).addReturn(Return::Form::Absent, {});
  } else {
    throw json.error("this kind of result is not supported");
  }
}

bool GraphReader::readTypes(std::string_view table, JsonValue& json) {
  const auto* scalars = std::ranges::find(schema::kScalarTags, table, &schema::ScalarTag::table);
  const bool isScalar = scalars != schema::kScalarTags.end();
  if (!isScalar && table != "tensor_values" && table != "custom_obj_values") return false;
  const auto kind = static_cast<ScalarType::Kind>(scalars - schema::kScalarTags.begin());
  mutate(graph_).hasFloatTable |= isScalar && kind == ScalarType::Kind::Float;
  json.members([&](std::string_view key, JsonValue& member) {
    Name& name = mention(key);
    name.hasType = true;
    mutate(*name.value).type = isScalar ? Type(readScalarType(member, kind, origin_, exprs_))
                               : table == "tensor_values"
                                   ? Type(readTensorType(member, origin_, exprs_))
                                   : Type(readObjectType(member));
  });
  return true;
}

}  // namespace pt2opt
