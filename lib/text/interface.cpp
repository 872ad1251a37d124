#include "text/interface.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "ir/printer.h"
#include "support/text.h"

namespace pt2opt::text {
namespace {

/// An error that is yet to get its place.
struct Fault {
  std::string cause;
  std::string hint = {};
};

bool isAttributeOfEveryModule(std::string_view name) {
  return isOneOf(
      name, {"training", "forward", "train", "eval", "apply", "to", "type", "float", "double",
             "half", "cpu", "cuda", "compile", "parameters", "buffers", "modules", "children"});
}

std::optional<Fault> faultInSizes(const Value& input, const Program& program) {
  std::optional<Fault> fault;
  forEachExpr(input.type(), [&](const SymExpr& expr) {
    for (const std::string_view symbol : expr.symbols()) {
      if (isDataDependent(symbol) && program.ranges.contains(symbol)) return;
      if (symbol.starts_with('s') && parseInteger(symbol.substr(1))) continue;
      fault = {fmt::format("PyTorch cannot have a size called '{}'", symbol),
               "call dynamic sizes s0, s1, and so on"};
      return;
    }
    if (!fault && !program.origin.isEdge() && toReal(expr.hint) < 0)
      fault = {fmt::format("the size {} has no value for the example", toString(expr)),
               "give its symbols values, as in `symbol s0 = 4`"};
  });
  return fault;
}

std::optional<Fault> faultInFqn(const std::string& fqn, const std::set<std::string_view>& all) {
  const std::vector<std::string_view> parts = split(fqn, '.');
  if (isModuleAttribute(parts.front()) || std::ranges::any_of(parts, isAttributeOfEveryModule) ||
      contains(fqn, "\""))
    return Fault{fmt::format("a module cannot have a tensor called '{}'", fqn),
                 "choose another name"};
  const auto inner = all.lower_bound(fqn + ".");
  if (inner == all.end() || !inner->starts_with(fqn + ".")) return std::nullopt;
  return Fault{fmt::format("'{}' is a tensor, and also the module of '{}'", fqn, *inner),
               "choose another name"};
}

std::optional<Fault> faultInResult(const Argument& output, bool isTop) {
  const auto* literal = output.as<Literal>();
  const auto* scalar =
      output.value() != nullptr ? std::get_if<ScalarType>(&output.value()->type()) : nullptr;
  if (isTop && scalar != nullptr && scalar->kind == ScalarType::Kind::Bool)
    return Fault{"PyTorch cannot load a program that returns a computed bool", "return a tensor"};
  if (output.value() != nullptr ||
      (literal != nullptr && (toReal(*literal) || *literal == Literal())))
    return std::nullopt;
  return Fault{"a graph returns values, numbers and None, not " + toString(output)};
}

/// What a mutation of each kind may write to, by its name.
using Targets = std::map<OutputKind, std::map<std::string, const Value*>>;

std::optional<Fault> faultInMutation(const OutputSpec& spec, const Value* value, Targets& targets) {
  const auto target = targets[spec.kind].find(spec.target);
  if (target == targets[spec.kind].end()) {
    std::vector<std::string> names;
    for (const auto& [name, input] : targets[spec.kind]) names.push_back(name);
    return Fault{
        fmt::format("there is no '{}' for a {} to write to", spec.target, nameOf(spec.kind)),
        suggest(spec.target, names)};
  }
  if (value == nullptr || value->tensorType() == nullptr || value->producer() == nullptr)
    return Fault{"a mutation has to be a tensor that a call gives", "write an aten.clone of it"};
  const TensorType* wanted = target->second->tensorType();
  const auto mayBeEqual = [](const SymInt& a, const SymInt& b) {
    return a.expr || b.expr || a == b;
  };
  if (wanted != nullptr &&
      std::ranges::equal(wanted->sizes, value->tensorType()->sizes, mayBeEqual))
    return std::nullopt;
  return Fault{fmt::format("'{}' is {}, so {} cannot be written to it", spec.target,
                           toString(target->second->type()), toString(value->type()))};
}

}  // namespace

bool isModuleAttribute(std::string_view name) {
  return isAttributeOfEveryModule(name) || isOneOf(name, {"graph", "code", "meta"});
}

void checkInputs(const Program& program, const SourceMap& source, const Cursor& cursor) {
  std::set<std::string_view> fqns;
  for (const auto& input : program.graph().inputs()) fqns.insert(input->spec()->fqn);
  for (const auto& input : program.graph().inputs()) {
    const SourceMap::Declaration& declaration = source.declarations.get(*input);
    if (const auto fault = faultInSizes(*input, program))
      throw cursor.error(declaration.type.value_or(0), fault->cause, fault->hint);
    if (const auto fault = input->isStored() ? faultInFqn(input->spec()->fqn, fqns) : std::nullopt)
      throw cursor.error(declaration.start, fault->cause, fault->hint);
  }
}

void checkOutputs(const Program& program, const SourceMap& source, const Cursor& cursor) {
  Targets targets;
  for (const auto& input : program.graph().inputs()) {
    if (input->is(InputKind::User))
      targets[OutputKind::UserInputMutation][input->name()] = input.get();
    if (input->is(InputKind::Buffer))
      targets[OutputKind::BufferMutation][input->spec()->fqn] = input.get();
    if (input->is(InputKind::Parameter))
      targets[OutputKind::ParameterMutation][input->spec()->fqn] = input.get();
  }
  forEachGraph(program.graph(), [&](const Graph& graph) {
    const bool isTop = graph.owner() == nullptr;
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const Argument& output = graph.outputs()[i].argument;
      std::optional<Fault> fault = faultInResult(output, isTop);
      if (isTop && program.outputSpecs[i].isMutation()) {
        fault = i > 0 && program.outputSpecs[i - 1].reachesCaller()
                    ? Fault{"a mutation follows a result", "list the mutations first"}
                    : faultInMutation(program.outputSpecs[i], output.value(), targets);
      }
      if (fault)
        throw cursor.error(source.lines.get(graph.exit()).arguments.at(i), fault->cause,
                           fault->hint);
    }
  });
}

}  // namespace pt2opt::text
