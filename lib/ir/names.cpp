#include "ir/names.h"

#include <algorithm>
#include <functional>

#include "support/text.h"

namespace pt2opt {
namespace {

std::string toIdentifier(std::string_view text) {
  std::string identifier = lowercase(text);
  std::ranges::replace_if(identifier, std::not_fn(isInWord), '_');
  return identifier;
}

bool matchesAny(const std::vector<std::string>& globs, std::string_view text) {
  return std::ranges::any_of(
      globs, [&](const std::string& glob) { return matchesGlob(glob, std::string(text)); });
}

/// Whether a glob matches the dotted `path` or one of its parents.
bool matchesPath(const std::vector<std::string>& globs, std::string_view path) {
  for (size_t dot = 0; (dot = path.find('.', dot + 1)) != std::string_view::npos;) {
    if (matchesAny(globs, path.substr(0, dot))) return true;
  }
  return !path.empty() && matchesAny(globs, path);
}

}  // namespace

NameSupply::NameSupply(const Program& program) {
  forEachGraph(program.graph(), [&](const Graph& graph) {
    forEachValue(graph, [&](const Value& value) { values_.taken.insert(value.name()); });
    for (const Node& node : graph.nodes()) values_.taken.insert(node.name());
    for (const auto& [name, type] : graph.spareTypes()) values_.taken.insert(name);
  });
  const auto reserveRoot = [&](const std::string& path) {
    attributes_.taken.insert(path.substr(0, path.find('.')));
  };
  for (const auto& [fqn, stored] : program.state) reserveRoot(fqn);
  for (const ModuleCall& call : program.moduleCalls) reserveRoot(call.fqn);
}

std::string NameSupply::inputName(InputKind kind, std::string_view fqn) {
  const char* prefix = kind == InputKind::Parameter ? "p_"
                       : kind == InputKind::Buffer  ? "b_"
                       : kind == InputKind::Inline  ? ""
                                                    : "c_";
  return valueName(prefix + std::string(fqn));
}

std::string NameSupply::Scope::take(std::string_view wanted) {
  const std::string stem = toIdentifier(wanted);
  std::string name = stem;
  while (!taken.insert(name).second) name = stem + "_" + std::to_string(++lastSuffix[stem]);
  return name;
}

bool definesName(const Graph& graph, std::string_view name) {
  bool defines = std::ranges::count(graph.nodes(), name, &Node::ownName) > 0;
  forEachValue(graph, [&](const Value& value) { defines |= value.name() == name; });
  return defines;
}

std::string_view stemOf(const Node& call) {
  return call.family().substr(call.family().rfind('.') + 1);
}

bool matchesOperator(const std::vector<std::string>& globs, const std::string& op) {
  const std::string family = op.substr(0, op.find('.', op.find('.') + 1));
  return std::ranges::any_of(globs, [&](const std::string& spelt) {
    const std::string glob = replaceAll(spelt, "::", ".");
    return matchesGlob(glob, op) || matchesGlob(glob, family) ||
           matchesGlob(glob, "torch.ops." + op);
  });
}

bool matchesOperator(const std::vector<std::string>& globs, const Node& node) {
  return matchesAny(globs, node.target()) ||
         (node.callsOperator() && matchesOperator(globs, node.op()));
}

bool matchesNode(const std::vector<std::string>& globs, const Node& node) {
  if (globs.empty()) return false;
  const auto matchesResult = [&](const auto& result) { return matchesAny(globs, result->name()); };
  const auto matchesModule = [&](const ModuleFrame& frame) {
    return matchesPath(globs, frame.path);
  };
  return matchesAny(globs, node.name()) || matchesOperator(globs, node) ||
         std::ranges::any_of(node.results(), matchesResult) ||
         std::ranges::any_of(node.metadata().moduleStack(), matchesModule);
}

bool matchesInput(const std::vector<std::string>& globs, const Value& input) {
  return !globs.empty() && (matchesAny(globs, input.name()) ||
                            (input.spec() && matchesPath(globs, input.spec()->fqn)));
}

std::vector<std::string> idleGlobs(const std::vector<std::string>& globs, const Program& program) {
  std::vector<std::string> idle;
  for (const std::string& glob : globs) {
    const std::vector<std::string> alone = {glob};
    bool matches = std::ranges::any_of(
        program.graph().inputs(), [&](const auto& input) { return matchesInput(alone, *input); });
    forEachNode(program.graph(),
                [&](const Node& node) { matches = matches || matchesNode(alone, node); });
    if (!matches) idle.push_back(glob);
  }
  return idle;
}

}  // namespace pt2opt
