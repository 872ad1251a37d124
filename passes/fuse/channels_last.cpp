// Before and after:
//
//   a = aten.conv2d(x, w)  =>  a = aten.conv2d(x, w_channels_last)
//   b = aten.conv2d(a, v)      b = aten.conv2d(a, v_channels_last)
//   y = aten.flatten(b)        c = aten.clone(b, contiguous_format)
//                              y = aten.flatten(c)
//
// A convolution whose weight is channels-last gives a channels-last image, and so do most calls
// that follow it. So the pass stores the weights channels-last, follows the images forwards, and
// copies an image back to row-major wherever it reaches a call that may care. Calls that hand such
// images to each other form a connected component, which is converted whole or not at all.
//
// The pass never relies on the layout that a kernel picks: every call of a component computes the
// same from any layout.

#include "passes/fuse/channels_last.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/operators.h"
#include "analysis/ownership.h"
#include "infer/derive.h"
#include "ir/ops/higher_order.h"
#include "ir/symbolic/algebra.h"
#include "ir/tensor/relayout.h"
#include "pass/builder.h"
#include "passes/dialect.h"
#include "passes/fuse/layer_edit.h"
#include "passes/passes.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

constexpr const char* kSuffix = "_channels_last_weight";

std::vector<SymInt> channelsLastStrides(const std::vector<SymInt>& sizes) {
  return denseStrides(sizes, {0, 2, 3, 1});
}

bool hasFourDimensions(const Value* value) { return value != nullptr && value->rank() == 4; }

/// How many elements a change of layout moves. None, for an image of one pixel or one channel.
double elementsToMove(const Value& image) {
  const std::optional<Geometry> example = image.tensorType()->exampleGeometry();
  const bool hasOneLayout =
      !example || example->sizes[1] == 1 || example->sizes[2] * example->sizes[3] == 1;
  return hasOneLayout ? 0 : static_cast<double>(example->numel());
}

struct Component {
  /// In order.
  std::vector<Node*> calls;
  /// The elements that its convolutions read and write. A kernel converts each of them internally
  /// as long as the images are row-major.
  double saved = 0;
  /// The elements that would have to be converted where images enter or leave the component.
  double converted = 0;
};

class LayoutConverter {
 public:
  LayoutConverter(Rewriter& rewriter, FunctionRef<bool(const Node&)> mayChange,
                  FunctionRef<void(const Node&, Reason)> onKept)
      : rewriter_(rewriter), mayChange_(mayChange), onKept_(onKept) {
    forEachNode(rewriter.program().graph(), [&](const Node& call) {
      if (actsAsFunction(call, analysis_)) return;
      for (const Value* written : analysis_.effects(call).writes)
        visiblyWritten_.insert(analysis_.aliasSetOf(*written));
    });
  }

  void visit(Graph& graph) {
    std::vector<Node*> calls;
    for (Node& call : graph.nodes()) {
      if (const std::optional<HigherOrderCall> inner = HigherOrderCall::of(call)) {
        for (Graph* body : inner->bodies) visit(*body);
      } else if (isConvolution(call) ? mayChange_(call) && isCandidate(call)
                                     : passesLayoutOn(call)) {
        join(call);
        calls.push_back(&call);
      }
    }
    std::map<uint32_t, Component> components;
    for (Node* call : calls) weigh(*call, components[rootOf(*call).id()]);
    for (const auto& [root, component] : components) {
      const Reason reason = component.saved >= 2 * component.converted && component.saved > 0
                                ? convert(component)
                                : Reason::Slower;
      for (const Node* call : component.calls) {
        if (reason != Reason::None && isConvolution(*call)) onKept_(*call, reason);
      }
    }
    copyBack(graph);
  }

 private:
  bool hasStrides(const Value& image, const std::vector<SymInt>& strides) const {
    TensorType wanted = *image.tensorType();
    wanted.strides = strides;
    return analysis_.deriver().agreeInStrides(*image.tensorType(), wanted);
  }

  bool isRowMajorImage(const Value* value) const {
    return hasFourDimensions(value) && analysis_.trustIn(*value) >= Trust::Rank &&
           value->tensorType()->device.type == "cpu" &&
           hasStrides(*value, rowMajorStrides(value->tensorType()->sizes));
  }

  /// Whether some users of `image` can get a copy, which no write or look at the storage shows.
  bool mayBeCopied(const Value& image) const {
    return !visiblyWritten_.contains(analysis_.aliasSetOf(image)) &&
           !analysis_.facts(image).isStorageSeen;
  }

  bool isCandidate(const Node& call) {
    const Value* image = call.result();
    if (!isRowMajorImage(image) || !isRowMajorImage(call.self())) return false;
    const std::optional<Layer> layer = editableLayer(*image, rewriter_);
    const DType dtype = image->tensorType()->dtype;
    if (layer && (layer->outputAxis() == 1 || !isRowMajorImage(layer->weight()) ||
                  numberKind(dtype) != NumberKind::Real || dtype == DType::Float64))
      return false;
    const Reason reason = !layer                 ? analysis_.whyUntouchable(call)
                          : !mayBeCopied(*image) ? Reason::Written
                                                 : constants_.whyNotConstant(*layer->weight());
    if (reason != Reason::None) onKept_(call, reason);
    return layer && reason == Reason::None && !isConverted(*layer->weight());
  }

  /// Whether the weight is channels-last already. A 1x1 kernel counts as both layouts, so this
  /// compares the strides exactly.
  static bool isConverted(const Value& weight) {
    const TensorType& type = *weight.tensorType();
    return type.strides == channelsLastStrides(type.sizes) &&
           type.strides != rowMajorStrides(type.sizes);
  }

  /// Whether the call reads an image of a component, and would give a channels-last image in turn.
  bool passesLayoutOn(const Node& call) const {
    const Effects& effects = analysis_.effects(call);
    bool readsComponent = false;
    call.forEachOperand(
        [&](const Value& operand) { readsComponent |= isInComponent(operand.producer()); });
    if (!readsComponent || call.results().empty() || call.quantization() ||
        analysis_.whyUntouchable(call) != Reason::None || !actsAsFunction(call, analysis_) ||
        !(effects.isPointwise || has(call, Trait::KeepsChannelsLast)) || has(call, Trait::Copies))
      return false;
    const Value& image = *call.results().front();
    const auto isUsed = [](const auto& result) { return result->isUsed(); };
    // The caller would get two copies of what was one tensor.
    const bool isReturnedView = effects.isView() && analysis_.facts(image).isReturned;
    return isRowMajorImage(&image) && mayBeCopied(image) && !isReturnedView &&
           std::none_of(call.results().begin() + 1, call.results().end(), isUsed);
  }

  bool isInComponent(const Node* call) const {
    return call != nullptr && parents_.get(*call) != nullptr;
  }

  const Node& rootOf(const Node& call) {
    const Node* at = &call;
    while (parents_.get(*at) != at) at = parents_[*at] = parents_.get(*parents_.get(*at));
    return *at;
  }

  void join(const Node& call) {
    parents_[call] = &call;
    call.forEachOperand([&](const Value& operand) {
      if (!isInComponent(operand.producer())) return;
      const Node& root = rootOf(*operand.producer());
      parents_[rootOf(call)] = &root;
    });
  }

  void weigh(Node& call, Component& component) const {
    component.calls.push_back(&call);
    const Value& image = *call.results().front();
    if (isConvolution(call))
      component.saved += elementsToMove(*call.self()) + elementsToMove(image);
    call.forEachOperand([&](const Value& operand) {
      if (hasFourDimensions(&operand) && !isInComponent(operand.producer()) &&
          (!isConvolution(call) || &operand == call.self()))
        component.converted += elementsToMove(operand);
    });
    const auto leaves = [&](const Use& use) {
      return !isInComponent(use.user()) && !readsOnlySizes(*use.user());
    };
    if (std::ranges::any_of(image.uses(), leaves)) component.converted += elementsToMove(image);
  }

  Reason convert(const Component& component) {
    std::vector<std::pair<Layer, LayerEdit>> edits;
    std::set<const Value*> charged;
    int64_t growth = 0;
    for (const Node* call : component.calls) {
      if (!isConvolution(*call)) continue;
      const Layer layer = editableLayer(*call->result(), rewriter_).value();
      LayerEdit edit(rewriter_, constants_, sharers_, layer);
      const std::optional<Tensor> weight = edit.read(layer.weight());
      if (!weight) return edit.obstacle();
      const Value& old = *layer.weight();
      const auto isConverting = [&](const Use& use) { return isInComponent(use.user()); };
      if (!relaid_.contains(&old) && charged.insert(&old).second &&
          !(old.isStored() && std::ranges::all_of(old.uses(), isConverting)))
        growth += weight->bytes() - edit.freed();
      edits.emplace_back(layer, std::move(edit));
    }
    if (!rewriter_.budget().affords(growth)) return Reason::Growth;
    rewriter_.budget().charge(growth);
    for (auto& [layer, edit] : edits) {
      Value*& weight = relaid_[layer.weight()];
      if (weight == nullptr) weight = &edit.store(kSuffix, inChannelsLast(*layer.weight(), edit));
      edit.setWeights(weight, nullptr);
      rewriter_.report().changed(layer.call(), "relaid", "as channels-last");
    }
    for (Node* call : component.calls) {
      renewStrides(*call);
      isConverted_[*call] = true;
    }
    return Reason::None;
  }

  /// The weight with channels-last strides. It is fetched again here, which is free for a stored
  /// tensor. Keeping it from the check of the budget would hold all computed weights of a component
  /// in memory at once.
  Tensor inChannelsLast(const Value& value, const LayerEdit& edit) {
    const Tensor weight = constants_.tensorOf(value).value();
    Tensor relaid = weight;
    const Dims& sizes = weight.geometry.sizes;
    relaid.geometry.strides = {sizes[1] * sizes[2] * sizes[3], 1, sizes[1] * sizes[3], sizes[1]};
    relaid.requiresGrad = false;
    return addressAlike(relaid.geometry, weight.geometry) ? relaid
                                                          : edit.shapedLike(relaid, {weight});
  }

  void renewStrides(Node& call) {
    bool isMixed = false;
    call.forEachOperand([&](const Value& operand) {
      isMixed |= operand.rank() > 1 &&
                 !(hasFourDimensions(&operand) &&
                   hasStrides(operand, channelsLastStrides(operand.tensorType()->sizes)));
    });
    const Derivation derivation = isMixed && !isConvolution(call) ? analysis_.deriver().derive(call)
                                                                  : Derivation::unknown("");
    for (size_t i = 0; i < call.results().size(); ++i) {
      if (!hasFourDimensions(call.results()[i].get())) continue;
      TensorType& type = rewriter_.edits().tensorType(*call.results()[i]);
      type.strides = derivation.verdict == Verdict::Known
                         ? std::get<TensorType>(derivation.types.at(i)).strides
                         : channelsLastStrides(type.sizes);
    }
  }

  /// Gives the users outside the components one row-major copy of each image.
  void copyBack(Graph& graph) {
    std::map<const Value*, Value*> copies;
    const auto serve = [&](Node& user) {
      if (isConverted_.get(user) || readsOnlySizes(user)) return;
      rewriter_.edits().rewire(user, [&](const Value& operand) -> std::optional<Argument> {
        Node* producer = operand.producer();
        if (producer == nullptr || !isConverted_.get(*producer)) return std::nullopt;
        Value*& copy = copies[&operand];
        if (copy == nullptr) copy = &rowMajorCopy(*producer->results().front(), user);
        return Argument::of(*copy);
      });
    };
    std::ranges::for_each(graph.nodes(), serve);
    serve(graph.exit());
  }

  Value& rowMajorCopy(Value& image, const Node& user) {
    TensorType type = *image.tensorType();
    type.strides = rowMajorStrides(type.sizes);
    return Builder(rewriter_, user).withFallback(type).rowMajorCopy(image);
  }

  Rewriter& rewriter_;
  FunctionRef<bool(const Node&)> mayChange_;
  FunctionRef<void(const Node&, Reason)> onKept_;
  Analysis& analysis_ = rewriter_.analysis();
  match::Constants constants_{rewriter_.program(), analysis_, rewriter_.backend()};
  Sharers sharers_ = countSharers(rewriter_.program());
  /// The alias sets with a write that can be seen other than through the result of the writing
  /// call.
  std::set<Analysis::AliasSet> visiblyWritten_;
  /// A union-find forest over the calls of all components.
  IdMap<Node, const Node*> parents_;
  IdMap<Node, bool> isConverted_;
  /// The channels-last copy of each weight, which all convolutions that share the weight read.
  std::map<const Value*, Value*> relaid_;
};

void runChannelsLast(Rewriter& rewriter, const Options& /*options*/) {
  refuseEdge(rewriter.program());
  if (const Obstacle& obstacle = rewriter.target().whyNotChannelsLast) {
    return rewriter.forEachCall([&](const Node& call) {
      if (isConvolution(call)) rewriter.report().kept(call, obstacle.reason, obstacle.detail);
    });
  }
  rewriter.report().advise(Reason::NoValues, "");
  const auto report = [&](const Node& call, Reason reason) {
    rewriter.report().kept(call, reason);
  };
  LayoutConverter(
      rewriter, [](const Node&) { return true; }, report)
      .visit(rewriter.program().graph());
}

}  // namespace

void convertToChannelsLast(Rewriter& rewriter, FunctionRef<bool(const Node&)> mayChange) {
  LayoutConverter(rewriter, mayChange, [](const Node&, Reason) {
  }).visit(rewriter.program().graph());
}

void undoChannelsLast(Rewriter& rewriter) {
  for (const auto& input : rewriter.program().graph().inputs()) {
    if (!input->isStored() || !contains(input->spec()->fqn, kSuffix)) continue;
    const Tensor& weight = rewriter.program().storedFor(*input).tensor;
    if (!weight.geometry.looksChannelsLast() || !weight.hasValues()) continue;
    rewriter.edits().program().storedFor(*input).tensor =
        withStrides(weight, Geometry::contiguous(weight.geometry.sizes).strides);
    TensorType type = *input->tensorType();
    type.strides = rowMajorStrides(type.sizes);
    rewriter.retype(*input, std::move(type));
    rewriter.report().changed(*input, "relaid", "as row-major");
  }
  if (rewriter.changed()) rewriter.endPhase();
}

Pass channelsLast() {
  return {
      .name = "channels-last",
      .summary = "Lay 2-D convolutions and the calls between them out channels-last",
      .description =
          "On a CPU, PyTorch converts each row-major image before a convolution and after it. This "
          "stores the weights channels-last, as `{node}_channels_last_weight`, so that images stay "
          "in that layout through activations, sums, pools and norms. They are copied back before "
          "any other call, so results keep their strides. A stretch of calls stays as it is unless "
          "it saves twice the conversions that it adds, which a lone convolution never does. "
          "It does nothing in a pipeline for ExecuTorch, which takes no such weights.",
      .run = runChannelsLast,
      .exactness = Exactness::Rounding,
      .isOnlyForPyTorch = true};
}

}  // namespace pt2opt::passes
