// How much of a program's work the delegate gets, and why it does not get the rest.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "assess/findings.h"
#include "measure/flops.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// Arithmetic on int64 is in most models, for indexes. Below this share of the work it is no
/// finding.
constexpr double kLeastShareOfWork = 0.001;

bool touches(const Node& call, DType dtype) {
  return touchesTensor(call, [&](const Value& one) { return one.tensorType()->dtype == dtype; });
}

/// What a call costs, in FLOPs and in the FLOPs that its memory traffic takes the time of.
double workOf(const Node& call, const Placement& placement) {
  if (placement.factOn(call).path.empty() && placement.factOn(call).kind == Fact::Kind::Runs)
    return 0;
  // ExecuTorch makes these share their operand's memory.
  if (has(call, Trait::Regroups, Trait::Reshapes)) return 0;
  const Example& example = placement.dataflow().example();
  double bytes = 0;
  for (const Value* result : tensorsGivenBy(call)) {
    const std::optional<Geometry> geometry = example.geometryOf(*result);
    if (geometry)
      bytes += static_cast<double>(geometry->numel()) *
               static_cast<double>(itemSize(result->tensorType()->dtype));
  }
  call.forEachOperand([&](Value& operand) {
    // A view or a look-up reads no more than it gives.
    if (!placement.isStored(operand) && !has(call, Trait::View, Trait::ViewCopy))
      bytes += static_cast<double>(example.bytesOf(operand));
  });
  return static_cast<double>(flopsOf(call, example)) +
         (StaticFormat::ofXnnpack().rates.flopsPerByte * bytes);
}

std::string whyOutside(const Node& call, const Placement& placement) {
  const Fact& fact = placement.factOn(call);
  const std::string_view delegate = placement.target().delegate.name;
  if (placement.target().needsIntegers() && placement.partitioningOf(call) != Partitioning::Unknown)
    return describe(placement.partitioningOf(call), call, *placement.target().staticFormat);
  if (fact.kind != Fact::Kind::Runs)
    return fact.isFault() ? "it does not run" : "it was not judged";
  if (!fact.causes.empty() && Facts::of(placement.target().facts).mayDelegate(call))
    return fmt::format("{} does not take it {}", delegate, fact.causesInWords());
  if (!fact.usesDelegate()) return fmt::format("{} does not take this operator", delegate);
  std::vector<std::string> words;
  for (const std::string_view op : fact.operators) words.emplace_back(op.substr(op.find('.') + 1));
  return fmt::format("{} takes its parts but for {}", delegate, join(words, ", "));
}

bool isOutside(const Fact& fact) {
  return fact.kind != Fact::Kind::Runs || contains(fact.path, "K");
}

bool keepsItsFlops(const Fact& fact) { return !fact.usesDelegate() || fact.leavesProducts(); }

class Weighing {
 public:
  Weighing(const Placement& placement, Assessment& assessment)
      : placement_(placement), assessment_(assessment) {}

  void run() {
    for (const Node* call : placement_.dataflow().calls()) weigh(*call);
    if (flops_ > 0) assessment_.delegatedFlops = 1 - (flopsOutside_ / flops_);
    assessment_.pieces = placement_.pieces();
    for (auto& [key, group] : groups_) {
      group.shareOfWork /= std::max(work_, 1.0);
      assessment_.outside.push_back(std::move(group));
    }
    std::ranges::stable_sort(assessment_.outside, std::greater(), &OutsideCalls::shareOfWork);
    if (!placement_.target().needsIntegers()) findComputedWeights();
    if (int64Work_ < kLeastShareOfWork * work_) return;
    for (const Node* call : inInt64_) {
      assessment_.add(
          {.kind = "int64",
           .severity = Severity::Slow,
           .message = fmt::format("{} takes no arithmetic on int64, nor on int32", delegate_),
           .advice = "compute in float32, or outside the model"},
          call);
    }
  }

 private:
  void weigh(const Node& call) {
    const Fact& fact = placement_.factOn(call);
    const int64_t flops = flopsOf(call, placement_.dataflow().example());
    const double work = workOf(call, placement_);
    work_ += work;
    flops_ += static_cast<double>(flops);
    flopsOutside_ += keepsItsFlops(fact) ? static_cast<double>(flops) : 0;
    const Place place = !isOutside(fact) ? (fact.path.empty() ? Place::Nowhere : Place::Delegate)
                        : fact.usesDelegate() ? Place::Split
                                              : Place::Kernel;
    assessment_.places[call] = std::max(assessment_.places.get(call), place);
    if (delegate_.empty() || !isOutside(fact) || tensorsGivenBy(call).empty()) return;

    std::string reason = whyOutside(call, placement_);
    OutsideCalls& group = groups_[{call.op(), reason}];
    group.reason = std::move(reason);
    group.calls.push_back(Site::of(call));
    group.flops = saturatingAdd(group.flops, keepsItsFlops(fact) ? flops : 0);
    group.shareOfWork += keepsItsFlops(fact) ? work : work - static_cast<double>(flops);
    if (fact.kind == Fact::Kind::Runs && !placement_.target().needsIntegers())
      findCause(call, group.reason, flops, work);
  }

  void findCause(const Node& call, const std::string& reason, int64_t flops, double work) {
    const bool couldBeTaken = Facts::of(placement_.target().facts).mayDelegate(call) &&
                              !has(call, Trait::View, Trait::ViewCopy, Trait::Casts);
    if (couldBeTaken && touches(call, DType::Float64)) {
      assessment_.add({"float64",
                       Severity::Slow,
                       fmt::format("{} takes no float64", delegate_),
                       {{"narrow"}},
                       "float32 has fewer digits, so add --check"},
                      &call);
    } else if (couldBeTaken && touches(call, DType::Int64) &&
               has(call, Trait::Promotes, Trait::SumsProducts)) {
      inInt64_.push_back(&call);
      int64Work_ += work;
    } else if (flops > 0 && keepsItsFlops(placement_.factOn(call)) &&
               placement_.computedWeightsOf(call).empty()) {
      assessment_.add({"not-delegated", Severity::Slow,
                       fmt::format("{} runs in a far slower kernel: {}", call.family(), reason)},
                      &call);
    }
  }

  void findComputedWeights() {
    Remedy remedy = legalizing(placement_.target());
    std::vector<const Node*> layers;
    for (const Node* call : placement_.dataflow().calls()) {
      for (const Value* weight : placement_.computedWeightsOf(*call)) {
        const std::optional<Geometry> geometry =
            placement_.dataflow().example().geometryOf(*weight);
        const int64_t bytes = saturatingMultiply(geometry ? geometry->numel() : 0,
                                                 itemSize(weight->tensorType()->dtype));
        remedy.growth = saturatingAdd(remedy.growth, bytes);
        layers.push_back(call);
      }
    }
    for (const Node* layer : layers) {
      assessment_.add({"computed-weight", Severity::Slow,
                       "the weight or the bias of a layer is computed anew in each call", remedy},
                      layer);
    }
  }

  const Placement& placement_;
  Assessment& assessment_;
  std::string_view delegate_ = placement_.target().delegate.name;
  double work_ = 0;
  double flops_ = 0;
  double flopsOutside_ = 0;
  /// By operator and reason.
  std::map<std::pair<std::string, std::string>, OutsideCalls> groups_;
  std::vector<const Node*> inInt64_;
  double int64Work_ = 0;
};

}  // namespace

void weighWork(const Placement& placement, Assessment& assessment) {
  Weighing(placement, assessment).run();
}

}  // namespace pt2opt
