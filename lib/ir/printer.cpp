#include "ir/printer.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.h"

namespace pt2opt {
namespace {

std::string declare(const Value& value) {
  std::string text = fmt::format("{}: {}", value.name(), toString(value.type()));
  const TensorType* type = value.tensorType();
  const std::optional<Geometry> geometry = type != nullptr ? type->geometry() : std::nullopt;
  if (geometry && !geometry->isContiguous()) text += " strides " + toString(geometry->strides);
  return text;
}

std::string declareAll(const std::vector<std::unique_ptr<Value>>& values) {
  std::vector<std::string> declarations;
  declarations.reserve(values.size());
  for (const auto& value : values) declarations.push_back(declare(*value));
  return join(declarations, ", ");
}

class Printer {
 public:
  Printer(const Program& program, const PrintOptions& options)
      : program_(program), options_(options) {}

  std::string print() {
    for (const auto& input : program_.graph().inputs()) {
      const auto isShown = [&](const Use& use) {
        return use.user() != nullptr && shows(*use.user());
      };
      if (!options_.shows || std::ranges::any_of(input->uses(), isShown)) printInput(*input);
    }
    printBody(program_.graph(), 0);
    return std::move(text_);
  }

 private:
  bool shows(const Node& node) const { return !options_.shows || options_.shows(node); }

  void line(size_t depth, const std::string& content) {
    text_.append(2 * depth, ' ').append(printable(content)).append("\n");
  }

  void printInput(const Value& input) {
    const InputSpec& spec = *input.spec();
    std::string content = fmt::format("{} {}", nameOf(spec.kind), declare(input));
    if (spec.isStored()) content += " = " + toString(Literal(spec.fqn));
    if (!spec.persistent) content += " (not persistent)";
    line(0, content);
  }

  void printBody(const Graph& graph, size_t depth) {
    for (const Node& node : graph.nodes()) printNode(node, depth);
    if (!shows(graph.exit())) return;
    std::vector<std::string> outputs;
    for (const NamedArgument& output : graph.outputs()) {
      std::string text = toString(output.argument);
      const OutputSpec* spec = depth == 0 ? &program_.outputSpecs[outputs.size()] : nullptr;
      if (spec != nullptr && !spec->target.empty())
        text += fmt::format(" ({} {})", nameOf(spec->kind), spec->target);
      outputs.push_back(std::move(text));
    }
    line(depth, "return " + join(outputs, ", "));
  }

  void printNode(const Node& node, size_t depth) {
    if (shows(node)) {
      const std::string source = options_.sourceLines ? node.metadata().sourceLine() : "";
      if (!source.empty()) line(depth, "# " + source);
      line(depth,
           declareAll(node.results()) + (node.results().empty() ? "" : " = ") + callToString(node));
    }
    for (const NamedArgument& named : node.arguments()) {
      const auto* subgraph = named.argument.as<Subgraph>();
      if (subgraph == nullptr) continue;
      if (shows(node)) {
        line(depth + 1,
             fmt::format("graph {}({})", subgraph->name, declareAll(subgraph->graph->inputs())));
      }
      printBody(*subgraph->graph, depth + 2);
    }
  }

  const Program& program_;
  const PrintOptions& options_;
  std::string text_;
};

}  // namespace

std::string print(const Program& program, const PrintOptions& options) {
  return Printer(program, options).print();
}

std::string toString(const Argument& argument) {
  return std::visit(Overloaded{
                        [](const Literal& literal) { return toString(literal); },
                        [](const Use& use) { return use.value().name(); },
                        [](const Subgraph& subgraph) { return subgraph.name; },
                        [](const OpaqueArgument& opaque) { return opaque.body; },
                        [](const List& list) {
                          std::vector<std::string> items;
                          for (size_t i = 0; i < list.items.size(); ++i) {
                            const std::string key = list.keys.empty() ? "" : list.keys[i] + ": ";
                            items.push_back(key + toString(list.items[i]));
                          }
                          return "[" + join(items, ", ") + "]";
                        },
                    },
                    argument.content);
}

std::string callToString(const Node& node) {
  std::vector<std::string> arguments;
  for (const NamedArgument& named : node.arguments()) {
    const bool isKeyword = named.passed == NamedArgument::Passed::ByKeyword;
    arguments.push_back((isKeyword ? named.name + "=" : "") + toString(named.argument));
  }
  const std::string_view op = node.op().ends_with(".default") ? node.family() : node.op();
  return fmt::format("{}({})", op, join(arguments, ", "));
}

}  // namespace pt2opt
