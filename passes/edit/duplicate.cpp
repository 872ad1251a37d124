// Before and after:
//
//   buffer m            =>  buffer m, m_copy_0
//   a = aten.add(x, m)      a = aten.add(x, m)
//   b = aten.mul(x, m)      b = aten.mul(x, m_copy_0)

#include <fmt/format.h>

#include "ir/ops/higher_order.h"
#include "pass/rewriter.h"
#include "passes/passes.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

bool isCopyable(const Value& input) {
  return input.is(InputKind::Parameter) || input.is(InputKind::Buffer) ||
         input.is(InputKind::Constant);
}

void checkPicks(Rewriter& rewriter, const std::vector<std::string>& globs) {
  const auto& inputs = rewriter.program().graph().inputs();
  for (const std::string& glob : globs) {
    std::vector<std::string> names;
    bool matches = false;
    for (const auto& input : inputs) {
      if (input->is(InputKind::User) && input->name() == glob) {
        throw usageError(fmt::format("'{}' is a user input", glob),
                         "only parameters, buffers and constants can be copied");
      }
      if (!isCopyable(*input)) continue;
      names.insert(names.end(), {input->name(), input->spec()->fqn});
      if (!matchesInput({glob}, *input)) continue;
      matches = true;
      if (rewriter.analysis().facts(*input).isWritten) {
        throw usageError(fmt::format(
            "'{}' is written by the program, so its copies would drift apart", input->spec()->fqn));
      }
    }
    if (!matches) {
      throw usageError(fmt::format("node={} matches no parameter, buffer or constant", glob),
                       suggest(glob, names));
    }
  }
}

/// A call that reads a stored tensor, and the value that stands for the tensor in its graph.
struct User {
  Node* node;
  const Value* operand;
};

/// Lists the users of each stored input in execution order. Checks do not count, and neither does
/// handing a tensor to a subgraph: the calls in there do.
void findUsers(Graph& graph, const Analysis& analysis, IdMap<Value, std::vector<User>>& users) {
  for (Node& node : graph.nodes()) {
    if (const std::optional<HigherOrderCall> call = HigherOrderCall::of(node)) {
      for (Graph* body : call->bodies) findUsers(*body, analysis, users);
      continue;
    }
    node.forEachOperand([&](const Value& operand) {
      const Value* input = &operand;
      while (input->producer() == nullptr && analysis.boundTo(*input) != nullptr)
        input = analysis.boundTo(*input);
      if (!input->isStored() || analysis.effects(node).isCheck) return;
      if (std::vector<User>& known = users[*input]; known.empty() || known.back().node != &node)
        known.push_back({&node, &operand});
    });
  }
}

void copyFor(Rewriter& rewriter, const Value& input, const User& user, size_t number) {
  Tensor tensor = rewriter.program().storedFor(input).tensor;
  if (tensor.hasValues()) {
    tensor = tensor.isolated(rewriter.analysis().facts(input).isStorageSeen);
    rewriter.budget().exempt(tensor.storage->size());
  }
  const std::string name = fmt::format("{}_copy_{}", input.name(), number);
  Value& copy =
      rewriter.store(*input.spec(), name, std::move(tensor), rewriter.sourcesOf(input), name);
  rewriter.analysis().share(input, copy);
  rewriter.edits().rewire(*user.node, *user.operand, Argument::of(copy));
  rewriter.report().changed(copy, "copied", "for " + user.node->name());
}

void runDuplicate(Rewriter& rewriter, const Options& options) {
  const std::vector<std::string>& picks = options.list("node");
  const int64_t mostBytes = options.size("max-bytes");
  int64_t left = options.size("max-total");
  checkPicks(rewriter, picks);
  rewriter.report().advise(Reason::Growth, "a larger duplicate:max-total");
  for (const std::string& glob : idleGlobs(options.list("no-copy"), rewriter.program()))
    rewriter.report().warn(fmt::format("no-copy={} matches nothing", glob));
  IdMap<Value, std::vector<User>> users;
  findUsers(rewriter.program().graph(), rewriter.analysis(), users);
  std::vector<const Value*> shared;
  for (const auto& input : rewriter.program().graph().inputs()) {
    if (isCopyable(*input) && users.get(*input).size() > 1 &&
        !matchesInput(options.list("no-copy"), *input)) {
      shared.push_back(input.get());
    }
  }
  size_t unaffordable = 0;
  for (const Value* input : shared) {
    const Tensor& tensor = rewriter.program().storedFor(*input).tensor;
    if (picks.empty() ? tensor.bytes() > mostBytes : !matchesInput(picks, *input)) continue;
    if (const Reason reason = rewriter.analysis().whyNotFrozen(*input); reason != Reason::None) {
      rewriter.report().kept(*input, reason);
      continue;
    }
    std::vector<User> others(users.get(*input).begin() + 1, users.get(*input).end());
    std::erase_if(others,
                  [&](const User& user) { return rewriter.protection().skips(*user.node); });
    const int64_t each = tensor.footprint(rewriter.analysis().facts(*input).isStorageSeen);
    const int64_t cost = saturatingMultiply(each, std::ssize(others));
    if (cost > left) {
      rewriter.report().kept(*input, Reason::Growth, "its copies would pass max-total");
      ++unaffordable;
      continue;
    }
    left -= cost;
    for (size_t i = 0; i < others.size(); ++i) copyFor(rewriter, *input, others[i], i);
  }
  if (unaffordable > 0) {
    rewriter.report().warn(fmt::format("left {} shared, as the copies would pass max-total={}",
                                       counted(unaffordable, "tensor"), options.text("max-total")));
  }
}

}  // namespace

Pass duplicate() {
  using enum OptionSpec::Type;
  return {"duplicate",
          "Give each user of a shared tensor its own copy",
          "A partitioner cannot hand one tensor to two back ends. The first user of a parameter, "
          "buffer or constant keeps it, and the others get "
          "`{input}_copy_0`, `_copy_1`, ... of the same kind, each with its own FQN and storage. "
          "A tensor that is written or returned stays shared, since its copies would drift apart. "
          "Copies do not count against `--max-growth`. dedup would undo this, so run it after "
          "`default`.",
          {{"node", List, "GLOB", "",
            "Only these tensors, by input name or FQN, whatever their size. Naming a user input, a "
            "written tensor or nothing is an error"},
           {"no-copy", List, "GLOB", "", "Never these tensors"},
           {"max-bytes", Size, "SIZE", "1MiB", "Without `node`, only tensors up to this size"},
           {"max-total", Size, "SIZE", "64MiB", "The most that all copies may take"}},
          runDuplicate};
}

}  // namespace pt2opt::passes
