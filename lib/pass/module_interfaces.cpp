#include "pass/module_interfaces.h"

#include <algorithm>
#include <set>

#include "io/schema/weight_notes.h"

namespace pt2opt {
namespace {

template <class Item>
void sortAndDeduplicate(std::vector<Item>& items) {
  std::ranges::sort(items);
  items.erase(std::ranges::unique(items).begin(), items.end());
}

/// The modules that have a crossing in `these` which they lack in `those`. Both are sorted.
std::set<uint32_t> modulesWithMore(const auto& these, const auto& those) {
  std::set<uint32_t> modules;
  for (const auto& crossing : these) {
    if (!std::ranges::binary_search(those, crossing)) modules.insert(crossing.first);
  }
  return modules;
}

}  // namespace

void ModuleInterfaces::remember(const Program& program) {
  if (remembered_) return;
  firstNewValue_ = program.graph().ids().values;
  remembered_ = interfacesOf(program);
}

void ModuleInterfaces::equate(const Value& value, const Value& other) {
  const uint32_t first = representativeOf(value.id());
  const uint32_t second = representativeOf(other.id());
  if (first != second) parents_[first] = second;
}

void ModuleInterfaces::noteChanges(Program& program) {
  if (!remembered_) return;
  Interfaces before = *std::exchange(remembered_, std::nullopt);
  Interfaces after = interfacesOf(program);
  // A cast or a change of layout that a pass has added hands the same tensor on.
  forEachNode(program.graph(), [&](const Node& call) {
    if (has(call, Trait::Copies, Trait::Converts) && call.self() != nullptr &&
        call.result() != nullptr && call.result()->id() >= firstNewValue_)
      equate(*call.result(), *call.self());
  });
  for (Crossings* crossings : {&before.inputs, &before.results, &after.inputs, &after.results}) {
    for (auto& [module, tensor] : *crossings) tensor = representativeOf(tensor);
    sortAndDeduplicate(*crossings);
  }

  // An input may be folded away, and a result may die or gain a reader. What is left then still
  // means what it did.
  const std::set<uint32_t> takeNew = modulesWithMore(after.inputs, before.inputs);
  const std::set<uint32_t> giveNew = modulesWithMore(after.results, before.results);
  const std::set<uint32_t> giveLess = modulesWithMore(before.results, after.results);
  if (takeNew.empty() && giveNew.empty()) return;
  // But a step of its work that a pass has made, and lets others read, was never its result.
  std::erase_if(after.results,
                [&](const auto& crossing) { return crossing.second < firstNewValue_; });
  const std::set<uint32_t> giveSteps = modulesWithMore(after.results, before.results);
  WeightNotes notes = WeightNotes::of(program);
  for (const auto& [path, module] : modules_) {
    if (takeNew.contains(module)) notes.modulesWithOtherInputs.insert(path);
    if (giveSteps.contains(module) || (giveNew.contains(module) && giveLess.contains(module)))
      notes.modulesWithOtherResults.insert(path);
  }
  notes.writeTo(program);
}

ModuleInterfaces::Interfaces ModuleInterfaces::interfacesOf(const Program& program) {
  IdMap<Node, const std::vector<uint32_t>*> known;
  const auto modulesAround = [&](const Node* call) -> const std::vector<uint32_t>& {
    if (call == nullptr) return modulesOf(nullptr);
    if (known.get(*call) == nullptr) known[*call] = &modulesOf(call);
    return *known.get(*call);
  };
  Interfaces interfaces;
  const auto visit = [&](const Value& value) {
    // A new input of a subgraph stands for a stored tensor.
    if (value.tensorType() == nullptr || value.isStored() ||
        (value.producer() == nullptr && value.id() >= firstNewValue_))
      return;
    const std::vector<uint32_t>& from = modulesAround(value.producer());
    for (const Use& use : value.uses()) {
      if (use.user() == nullptr) continue;
      const std::vector<uint32_t>& to = modulesAround(use.user());
      for (const uint32_t module : to) {
        if (!std::ranges::binary_search(from, module))
          interfaces.inputs.emplace_back(module, value.id());
      }
      for (const uint32_t module : from) {
        if (!std::ranges::binary_search(to, module))
          interfaces.results.emplace_back(module, value.id());
      }
    }
  };
  forEachGraph(program.graph(), [&](const Graph& graph) { forEachValue(graph, visit); });
  return interfaces;
}

const std::vector<uint32_t>& ModuleInterfaces::modulesOf(const Node* call) {
  const std::string_view stack = call != nullptr ? call->metadata().get("nn_module_stack") : "";
  if (const auto found = byStack_.find(stack); found != byStack_.end()) return found->second;
  std::vector<uint32_t>& modules = byStack_[std::string(stack)];
  if (call == nullptr) return modules;
  // No real model nests deeper, and the work would grow with the square of the depth.
  constexpr size_t kMostModules = 64;
  std::set<std::string_view> paths;
  for (const ModuleFrame& frame : call->metadata().moduleStack()) {
    // A list of modules is never called, so it shows only in the paths of its items.
    for (size_t end = 0; end < frame.path.size() && paths.size() < kMostModules;) {
      end = frame.path.find('.', end + 1);
      paths.insert(frame.path.substr(0, end));
    }
  }
  for (const std::string_view path : paths)
    modules.push_back(modules_.try_emplace(std::string(path), modules_.size()).first->second);
  std::ranges::sort(modules);
  return modules;
}

uint32_t ModuleInterfaces::representativeOf(uint32_t id) {
  uint32_t representative = id;
  while (parents_.contains(representative)) representative = parents_.at(representative);
  while (id != representative) id = std::exchange(parents_.at(id), representative);
  return representative;
}

}  // namespace pt2opt
