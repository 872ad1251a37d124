// Before and after:
//
//   parameter w: a subclass                       =>  parameter w_scale
//   s = access_subclass_inner_tensor(w, "scale")      y = aten.mul(x, w_scale)
//   y = aten.mul(x, s)

#include <fmt/format.h>

#include <map>

#include "ir/ops/higher_order.h"
#include "ir/ops/subclass.h"
#include "pass/rewriter.h"
#include "passes/passes.h"

namespace pt2opt::passes {
namespace {

/// How the graph uses one stored subclass.
struct Usage {
  std::vector<Node*> accesses;
  Reason obstacle = Reason::None;
  std::string detail;
};

bool hasRecordedStrides(const Tensor& tensor, const Value& value) {
  const std::optional<Geometry> recorded =
      value.tensorType() != nullptr ? value.tensorType()->geometry() : std::nullopt;
  return recorded && addressAlike(*recorded, tensor.geometry);
}

class Unwrapper {
 public:
  explicit Unwrapper(Rewriter& rewriter) : rewriter_(rewriter), program_(rewriter.program()) {}

  void run() {
    rewriter_.report().advise(Reason::Opaque, "");
    std::vector<Value*> subclasses;
    for (const auto& input : program_.graph().inputs()) {
      if (input->isStored() && program_.storedFor(*input).form == Stored::Form::Subclass)
        subclasses.push_back(input.get());
    }
    // The analysis has to see the program before anything is added to it.
    if (!subclasses.empty()) rewriter_.analysis();
    for (Value* input : subclasses) {
      Usage usage{.obstacle = whyProtected(*input)};
      follow(*input, usage);
      if (usage.obstacle == Reason::None) {
        unwrap(*input, usage.accesses);
      } else {
        rewriter_.report().kept(*input, usage.obstacle, usage.detail);
      }
    }
  }

 private:
  Reason whyProtected(const Value& input) {
    const Reason reason = rewriter_.protection().ofName(input);
    return reason == Reason::None && rewriter_.analysis().isTarget(input) ? Reason::Written
                                                                          : reason;
  }

  /// Visits all uses of a subclass, or of a subclass inside it.
  void follow(const Value& subclass, Usage& usage) {
    const auto stopAt = [&](Reason reason, std::string detail = {}) {
      if (usage.obstacle == Reason::None) usage = {{}, reason, std::move(detail)};
    };
    if (subclass.isPinned()) return stopAt(Reason::Preserved);
    for (const Use& use : subclass.uses()) {
      Node& user = *use.user();
      if (rewriter_.protection().skips(user)) return stopAt(Reason::Skipped);
      if (const std::optional<HigherOrderCall> call = HigherOrderCall::of(user);
          call && followInto(*call, use, usage)) {
        continue;
      }
      if (isExit(user)) return stopAt(Reason::Returned);
      if (accessedAttribute(user) == nullptr)
        return stopAt(Reason::Opaque, user.op() + " takes it whole");
      usage.accesses.push_back(&user);
      const SubclassPart part = SubclassPart::of(program_, *user.result());
      if (part.tensor == nullptr && !holdsMore(part))
        return stopAt(Reason::Opaque, "its pickle holds no such tensor as '" + part.path + "'");
      if (part.tensor == nullptr) {
        follow(*user.result(), usage);
      } else if (!hasRecordedStrides(*part.tensor, *user.result())) {
        return stopAt(Reason::Layout);
      } else if (!Edits::canForward(*user.result(), *part.input)) {
        return stopAt(user.result()->isPinned() ? Reason::Preserved : Reason::Returned);
      }
    }
  }

  /// Follows the operand into the bodies of the call. Returns false if they do not get it as it is,
  /// as with a value that a loop carries.
  bool followInto(const HigherOrderCall& call, const Use& operand, Usage& usage) {
    for (size_t i = call.firstShared; i < call.operands.size(); ++i) {
      if (call.operands[i]->as<Use>() != &operand) continue;
      for (const Graph* body : call.bodies) follow(*body->inputs()[i], usage);
      return true;
    }
    return false;
  }

  /// Whether the part is itself a subclass, with tensors inside it.
  bool holdsMore(const SubclassPart& part) const {
    if (part.input == nullptr) return false;
    const InnerTensors& all = program_.storedFor(*part.input).innerTensors;
    const auto next = all.lower_bound(part.path + ".");
    return next != all.end() && next->first.starts_with(part.path + ".");
  }

  void unwrap(const Value& input, const std::vector<Node*>& accesses) {
    // By path, so that the order of the new inputs does not hang on that of the uses.
    std::multimap<std::string, std::pair<Node*, const Tensor*>> byPath;
    for (Node* access : accesses) {
      const SubclassPart part = SubclassPart::of(program_, *access->result());
      if (part.tensor != nullptr) {
        byPath.emplace(part.path, std::pair(access, part.tensor));
      } else {
        rewriter_.edits().discard(*access, "unwrapped", rewriter_.sourcesOf(input));
      }
    }
    std::map<std::string, Value*> plainByPath;
    for (const auto& [path, read] : byPath) {
      const auto& [access, tensor] = read;
      Value*& plain = plainByPath[path];
      if (plain == nullptr) {
        plain = &rewriter_.storeAs(*input.spec(), innerName(program_, input.spec()->fqn, path),
                                   *tensor, rewriter_.sourcesOf(input));
      }
      // It is the very tensor that the access gives, so no alias is made or lost.
      rewriter_.analysis().share(*plain, *access->result());
      const Reason reason = rewriter_.replace(
          *access, {plain}, {.action = "unwrapped", .sources = rewriter_.sourcesOf(input)});
      if (reason != Reason::None) {
        throw inputError(fmt::format("cannot unwrap the '{}' of '{}': {}", path, input.spec()->fqn,
                                     describe(reason).meaning),
                         "leave it as it is with --skip");
      }
    }
    rewriter_.edits().discard(input, "unwrapped", program_.storedFor(input).className);
  }

  Rewriter& rewriter_;
  const Program& program_;
};

}  // namespace

Pass unwrapSubclasses() {
  return {"unwrap-subclasses",
          "Store the tensors inside tensor subclasses as plain ones",
          "Replaces a weight that is a tensor subclass, as those of `torchao.quantize_` are, by "
          "the tensors that the graph takes out of it: the `scale` of `fc.weight` becomes "
          "`fc.weight_scale`. Those that it never reads are dropped. The file then holds no pickle "
          "of it, so it loads without the class, and later passes can fold those tensors. A "
          "subclass stays if an operator takes "
          "it whole, or if the program returns it or one of its tensors.",
          {},
          [](Rewriter& rewriter, const Options&) { Unwrapper(rewriter).run(); }};
}

}  // namespace pt2opt::passes
