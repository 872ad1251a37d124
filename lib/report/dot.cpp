#include "report/dot.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>

#include "assess/assessment.h"
#include "support/limits.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// Graphviz reads backslashes and HTML entities even in a quoted label.
std::string label(const std::vector<std::string>& lines) {
  constexpr size_t kLongestLine = 100;
  std::vector<std::string> escaped;
  for (const std::string& line : lines) {
    const std::string shown =
        printable(line.size() > kLongestLine ? line.substr(0, kLongestLine) + "..." : line);
    if (!shown.empty()) {
      escaped.push_back(
          replaceAll(replaceAll(replaceAll(shown, "\\", "\\\\"), "\"", "\\\""), "&", "&amp;"));
    }
  }
  return "label=\"" + join(escaped, "\\n") + "\"";
}

struct Look {
  Place place;
  std::string_view colour;
  std::string_view meaning;
};

constexpr auto kLooks = std::to_array<Look>({
    {Place::Delegate, "darkseagreen1", "in the delegate"},
    {Place::Split, "khaki1", "partly in the delegate"},
    {Place::Kernel, "orange", "in a kernel"},
    {Place::Unknown, "plum", "cannot tell"},
    {Place::Fault, "tomato", "wrong, or fails"},
});

struct Cluster {
  Cluster& child(std::string_view name) {
    std::unique_ptr<Cluster>& found = children[std::string(name)];
    if (!found) found = std::make_unique<Cluster>();
    return *found;
  }

  std::string statements;
  std::map<std::string, std::unique_ptr<Cluster>> children;
};

class Drawing {
 public:
  Drawing(const PrintOptions& options, const Assessment* assessment)
      : options_(options), assessment_(assessment) {}

  std::string draw(const Program& program) {
    Cluster root;
    add(program.graph(), root);
    std::string text =
        "digraph program {\ngraph [fontname=Helvetica, labeljust=l, style=rounded, color=gray60];\n"
        "node [fontname=Helvetica, fontsize=10, shape=box, style=\"filled,rounded\", "
        "fillcolor=white];\n"
        "edge [color=gray40];\n";
    if (assessment_ != nullptr) addLegend(root);
    write(root, text);
    return text + edges_ + "}\n";
  }

 private:
  bool shows(const Node& node) const { return !options_.shows || options_.shows(node); }

  void add(const Graph& graph, Cluster& outer) {
    for (const Node& node : graph.nodes()) {
      Cluster* cluster = &outer;
      int depth = 0;
      for (const ModuleFrame& frame : node.metadata().moduleStack()) {
        const bool isDrawn =
            graph.owner() == nullptr && !frame.path.empty() && ++depth < limits::kNesting;
        if (isDrawn && (shows(node) || node.hasSubgraphs())) cluster = &cluster->child(frame.path);
      }
      if (shows(node)) addCall(node, *cluster, outer);
      for (const NamedArgument& named : node.arguments()) {
        const auto* subgraph = named.argument.as<Subgraph>();
        if (subgraph == nullptr) continue;
        add(*subgraph->graph, cluster->child(node.name() + ": " + subgraph->name));
        if (shows(node) && shows(subgraph->graph->exit())) {
          edges_ +=
              fmt::format("n{} -> n{} [style=dashed];\n", subgraph->graph->exit().id(), node.id());
        }
      }
    }
    if (!shows(graph.exit())) return;
    outer.statements +=
        fmt::format("n{} [label=\"return\", fillcolor=palegreen];\n", graph.exit().id());
    addEdges(graph.exit(), outer, outer);
  }

  void addCall(const Node& node, Cluster& cluster, Cluster& outer) {
    constexpr size_t kMostResults = 3;
    std::vector<std::string> lines = {node.op()};
    for (const auto& result : node.results()) {
      if (lines.size() <= kMostResults)
        lines.push_back(result->name() + ": " + toString(result->type()));
    }
    if (options_.sourceLines) lines.push_back(node.metadata().sourceLine());
    const Place place = assessment_ != nullptr ? assessment_->places.get(node) : Place::Nowhere;
    const auto* look = std::ranges::find(kLooks, place, &Look::place);
    cluster.statements +=
        fmt::format("n{} [{}{}];\n", node.id(), label(lines),
                    look != kLooks.end() ? fmt::format(", fillcolor={}", look->colour) : "");
    addEdges(node, cluster, outer);
  }

  void addLegend(Cluster& root) const {
    Cluster& legend = root.child(fmt::format("for {}", assessment_->target->name));
    for (const Look& look : kLooks) {
      legend.statements += fmt::format("legend_{0} [{1}, fillcolor={0}];\n", look.colour,
                                       label({std::string(look.meaning)}));
    }
  }

  /// A weight is drawn beside its first user, and any other input at the edge of its graph.
  void addEdges(const Node& node, Cluster& cluster, Cluster& outer) {
    node.forEachOperand([&](const Value& operand) {
      const Node* producer = operand.producer();
      if (producer != nullptr && shows(*producer)) {
        edges_ += fmt::format("n{} -> n{};\n", producer->id(), node.id());
        return;
      }
      edges_ += fmt::format("v{} -> n{};\n", operand.id(), node.id());
      if (std::exchange(isDrawn_[operand], true)) return;
      const char* look = operand.isStored()    ? "fillcolor=gray92"
                         : producer == nullptr ? "fillcolor=lightblue"
                                               : "style=dotted";
      (operand.isStored() ? cluster : outer).statements +=
          fmt::format("v{} [{}, {}];\n", operand.id(),
                      label({operand.isStored() ? operand.spec()->fqn : operand.name(),
                             toString(operand.type())}),
                      look);
    });
  }

  void write(const Cluster& cluster, std::string& text) {
    text += cluster.statements;
    for (const auto& [name, child] : cluster.children) {
      text += fmt::format("subgraph cluster_{} {{\n{};\n", clusters_++, label({name}));
      write(*child, text);
      text += "}\n";
    }
  }

  const PrintOptions& options_;
  const Assessment* assessment_;
  std::string edges_;
  IdMap<Value, bool> isDrawn_;
  int clusters_ = 0;
};

}  // namespace

std::string toDot(const Program& program, const PrintOptions& options,
                  const Assessment* assessment) {
  return Drawing(options, assessment).draw(program);
}

}  // namespace pt2opt
