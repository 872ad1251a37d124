#include "passes/edit/set_weights/weights.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/straight_line.h"
#include "support/error.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// Infers ties between tensors without values, which a file cannot show. Export reads just one of
/// the tied names. So if a module reads the `weight` of another, and never its own `weight` of the
/// same type, the two are tied.
void addTiesThatCallsShow(const Program& program, WeightNotes& notes) {
  std::map<std::string, const Value*> unused;
  for (const auto& input : program.graph().inputs()) {
    if (!input->isStored() || input->isUsed() || input->tensorType() == nullptr) continue;
    // A stripped tensor is on another device than the graph has it, and its ties are noted.
    if (const Tensor& tensor = program.storedFor(*input).tensor;
        !tensor.hasValues() && tensor.device == input->tensorType()->device)
      unused.emplace(input->spec()->fqn, input.get());
  }
  if (unused.empty()) return;
  for (const Node* call : straightLine(program)) {
    call->forEachOperand([&](Value& operand) {
      const Value& read = originOf(operand);
      if (!read.isStored() || program.storedFor(read).tensor.hasValues()) return;
      const std::string& fqn = read.spec()->fqn;
      const auto own = unused.find(
          fmt::format("{}.{}", call->metadata().modulePath(), fqn.substr(fqn.rfind('.') + 1)));
      if (own != unused.end() && toString(own->second->type()) == toString(read.type()))
        notes.ties.insert({fqn, own->first});
    });
  }
}

/// A union-find of names: all names of one tensor have the same root.
class TiedNames {
 public:
  void tie(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      const std::string root = rootOf(names.front());
      if (const std::string other = rootOf(name); other != root) next_[other] = root;
    }
  }

  std::string rootOf(std::string name) const {
    for (auto next = next_.find(name); next != next_.end(); next = next_.find(name))
      name = next->second;
    return name;
  }

 private:
  std::map<std::string, std::string> next_;
};

}  // namespace

bool isBatchCounter(const Weight& weight) {
  return split(weight.fqns.front(), '.').back() == "num_batches_tracked";
}

std::vector<Weight> weightsOf(const Program& program, const WeightNotes& notes,
                              const std::vector<std::vector<std::string>>& ties) {
  WeightNotes all = notes;
  all.addTiesOf(program);
  all.ties.insert(ties.begin(), ties.end());
  addTiesThatCallsShow(program, all);
  TiedNames tied;
  for (const std::vector<std::string>& tie : all.ties) tied.tie(tie);

  std::vector<Weight> weights;
  std::map<std::string, size_t> byRoot;
  std::map<std::variant<PayloadKey, std::string>, size_t> storages;
  for (const std::string& fqn : program.stateOrder()) {
    const Stored& stored = program.state.at(fqn);
    const Tensor& tensor = stored.tensor;
    if (stored.form != Stored::Form::Tensor) continue;
    const auto [entry, isNew] = byRoot.try_emplace(tied.rootOf(fqn), weights.size());
    if (isNew) {
      const auto view = notes.views.find(fqn);
      const bool isNoted = !tensor.hasValues() && view != notes.views.end() &&
                           view->second.geometry.sizes == tensor.geometry.sizes;
      decltype(storages)::key_type storage = isNoted ? view->second.storage : fqn;
      if (tensor.hasValues() && tensor.bytes() > 0)
        storage = payloadKey(tensor, stored.inStateDict);
      weights.push_back({.dtype = tensor.dtype,
                         .geometry = isNoted ? view->second.geometry : tensor.geometry,
                         .storage = storages.try_emplace(storage, storages.size()).first->second});
    }
    Weight& weight = weights[entry->second];
    if (weight.dtype != tensor.dtype || weight.geometry.sizes != tensor.geometry.sizes) {
      throw usageError(fmt::format("'{}' and '{}' have different types, so they cannot be tied",
                                   weight.fqns.front(), fqn));
    }
    weight.fqns.push_back(fqn);
    weight.names.push_back(fqn);
  }
  for (const std::vector<std::string>& tie : all.ties) {
    for (const std::string& name : tie) {
      const auto weight = byRoot.find(tied.rootOf(name));
      if (weight != byRoot.end() && std::ranges::count(weights[weight->second].names, name) == 0)
        weights[weight->second].names.push_back(name);
    }
  }
  return weights;
}

}  // namespace pt2opt
