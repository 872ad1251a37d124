#include <fmt/format.h>

#include <span>
#include <unordered_map>

#include "infer/arguments.h"
#include "io/encoding/json_writer.h"
#include "support/text.h"
#include "text/arguments.h"
#include "text/notes.h"
#include "text/text.h"
#include "text/types.h"
#include "text/values.h"
#include "text/words.h"

namespace pt2opt::text {
namespace {

constexpr const char* kAboveNotes =
    "# The rest is for PyTorch. A line above finds its note here by its tag, and a new line needs "
    "none.";

template <class Range, class Spell>
std::string listed(const Range& range, const Spell& spellItem) {
  std::vector<std::string> items;
  for (const auto& item : range) items.push_back(spellItem(item));
  return join(items, ", ");
}

std::string spellAll(const std::vector<Argument>& arguments) {
  return listed(arguments, [](const Argument& argument) { return spell(argument); });
}

class Printer {
 public:
  Printer(const Program& program, const EmbeddedTensors& tensors)
      : program_(program), tensors_(tensors), sizes_(program) {}

  std::string print(std::string_view manifest) {
    text_ = sizes_.spellSymbols();
    userInputs_ = fingerprintOf(text_);
    for (const auto& [size, range] : program_.ranges) {
      if (isUsual(range, program_.origin)) line(0, "range " + toString(range, spellPath(size)));
    }
    for (const auto& input : program_.graph().inputs()) printInput(*input);
    printBody(program_.graph(), 0);
    printModules();
    const uint32_t allLines = fingerprintOf(text_);

    line(0, fmt::format("\n{}", kAboveNotes));
    for (const auto& [op, names] : operators_)
      line(0, fmt::format("operator {}({})", op, listed(names, spellLabel)));
    text_ += notes_;
    line(0, fmt::format("program {:08x} {:08x} {}", allLines, userInputs_, noteOn(program_)));
    if (!manifest.empty()) line(0, fmt::format("package {}", manifest));
    return fmt::format("pt2opt {}\n", kVersion) + text_;
  }

 private:
  void line(size_t depth, std::string_view content) {
    text_.append(2 * depth, ' ').append(content).append("\n");
  }

  std::string declare(const Value& value) {
    std::string declaration =
        fmt::format("{}: {}", spellName(value.name()),
                    spellType(value.type(), value.is(InputKind::Parameter), sizes_));
    declarations_[value] = fingerprintOf(declaration);
    return declaration;
  }

  void printInput(const Value& input) {
    const InputSpec& spec = *input.spec();
    const std::string declaration = declare(input);
    if (input.is(InputKind::User))
      userInputs_ = fingerprintWith(userInputs_, declarations_.get(input));
    std::string content = fmt::format("{} {}", nameOf(spec.kind), declaration);
    if (spec.isStored()) content += " = " + quoteJson(spec.fqn);
    if (!spec.persistent) content += " (not persistent)";
    if (!spec.passthrough.empty())
      content += fmt::format(" (spec{})", spellExtras(spec.passthrough));
    if (const auto tensor = tensors_.find(spec.fqn);
        tensor != tensors_.end() && printedTensors_.insert(spec.fqn).second)
      content += " values " + spellValues(tensor->second);
    line(0, content);
  }

  void printBody(const Graph& graph, size_t depth) {
    for (const Node& call : graph.nodes()) printCall(call, depth);
    auto spec = program_.outputSpecs.begin();
    const std::string outputs = listed(graph.outputs(), [&](const NamedArgument& output) {
      return spell(output.argument) + (graph.owner() == nullptr ? spellRole(*spec++) : "");
    });
    line(depth, outputs.empty() ? "return" : "return " + outputs);
  }

  static std::string spellRole(const OutputSpec& spec) {
    if (spec.kind == OutputKind::User && spec.passthrough.empty()) return "";
    return fmt::format(" ({}{}{})", nameOf(spec.kind),
                       spec.target.empty() ? "" : " " + spellPath(spec.target),
                       spellExtras(spec.passthrough));
  }

  std::string spellResults(const Node& call) {
    std::span<const std::unique_ptr<Value>> results = call.results();
    const std::string spelt = listed(call.returns(), [&](const Return& returned) {
      const std::string values =
          listed(results.first(returned.count), [&](const auto& value) { return declare(*value); });
      results = results.subspan(returned.count);
      return returned.form == Return::Form::Absent ? "None"
             : returned.form == Return::Form::List ? "[" + values + "]"
                                                   : values;
    });
    return spelt.empty() ? "" : spelt + " = ";
  }

  void printCall(const Node& call, size_t depth) {
    const std::string op = spellTarget(call, program_);
    ParameterNames& names = operators_[op];
    size_t index = 0;
    bool isKeyword = false;
    bool isUnusual = false;
    const std::string arguments = listed(call.arguments(), [&](const NamedArgument& named) {
      isKeyword = isKeyword || needsKeyword(named, index++, names);
      isUnusual |=
          named.passed != usuallyPassed(isKeyword, program_.origin) || !named.passthrough.empty();
      return (isKeyword ? spellLabel(named.name) + "=" : "") + spell(named.argument);
    });
    const std::string content = fmt::format("{}{}({})", spellResults(call), op, arguments);
    std::string tag = fmt::format("!{:08x}", fingerprintOf(content));
    if (const int count = ++tagCounts_[tag]; count > 1) tag += fmt::format(".{}", count);
    line(depth, content + "  " + tag);
    for (const NamedArgument& named : call.arguments()) {
      if (const auto* subgraph = named.argument.as<Subgraph>()) printSubgraph(*subgraph, depth + 1);
    }
    const uint32_t operands =
        fingerprintOfOperands(call, [&](const Value& value) { return declarations_.get(value); });
    notes_ += fmt::format("{} {:08x} {}\n", tag, operands, noteOn(call, isUnusual));
  }

  void printSubgraph(const Subgraph& subgraph, size_t depth) {
    const Graph& graph = *subgraph.graph;
    line(depth,
         fmt::format("graph {}({}){}", spellLabel(subgraph.name),
                     listed(graph.inputs(), [&](const auto& input) { return declare(*input); }),
                     spellExtras(noteOn(graph, program_))));
    printBody(graph, depth + 1);
  }

  void printModules() {
    for (const ModuleCall& call : program_.moduleCalls) {
      const bool isBareRoot = call.fqn.empty() && call.inputs.empty() && call.outputs.empty();
      if (!call.hasSignature || isBareRoot) continue;
      line(0, fmt::format("module {}({}) -> ({})", quoteJson(call.fqn), spellAll(call.inputs),
                          spellAll(call.outputs)));
    }
  }

  const Program& program_;
  const EmbeddedTensors& tensors_;
  Sizes sizes_;
  IdMap<Value, uint32_t> declarations_;
  uint32_t userInputs_ = 0;
  std::map<std::string, ParameterNames> operators_;
  std::unordered_map<std::string, int> tagCounts_;
  std::set<std::string> printedTensors_;
  std::string text_;
  std::string notes_;
};

}  // namespace

std::string print(const Program& program, const EmbeddedTensors& tensors,
                  std::string_view manifest) {
  return Printer(program, tensors).print(manifest);
}

}  // namespace pt2opt::text
