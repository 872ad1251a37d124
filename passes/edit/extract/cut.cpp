#include "passes/edit/extract/cut.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "analysis/sizes.h"
#include "edit/fixed_types.h"
#include "edit/size_source.h"
#include "eval/python_math.h"
#include "io/schema/weight_notes.h"
#include "ir/merged_calls.h"
#include "ir/straight_line.h"
#include "ir/tensor/relayout.h"
#include "passes/edit/extract/outline.h"
#include "support/text.h"

namespace pt2opt {
namespace {

using Points = std::vector<Cut::Point>;

bool hasPointFor(const Points& points, const Value& value) {
  return std::ranges::count(points, &value, &Cut::Point::value) > 0;
}

bool isInteger(const Value& value) {
  const auto* scalar = std::get_if<ScalarType>(&value.type());
  return scalar != nullptr && scalar->kind == ScalarType::Kind::Int && scalar->expr;
}

/// Whether the call reads a size, or computes one from others, as `s0 + s1` after a `cat`.
bool computesSize(const Node& call) {
  return call.op() == "aten.sym_size.int" || isPythonMath(call.op());
}

class CutFinder {
 public:
  explicit CutFinder(Rewriter& rewriter)
      : rewriter_(rewriter),
        analysis_(rewriter.analysis()),
        outline_(rewriter.program(), analysis_),
        values_(valuesByName(rewriter.program())) {
    notes_ = rewriter.notes();
  }

  Cut between(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
    for (const std::string& name : inputs) {
      for (const Cut::Point& point : pointsNamed(name)) {
        if (hasPointFor(cut_.inputs, *point.value))
          throw usageError(fmt::format("'{}' is given as an input twice", point.value->name()));
        cut_.inputs.push_back(point);
      }
    }
    for (const std::string& name : outputs) {
      for (Cut::Point point : pointsNamed(name)) {
        // A tensor that is filled in place is returned under the name that it had while empty. So a
        // result of the program is taken at the end, after those writes.
        if (values_.contains(name) && outline_.isReturned(*point.value))
          point.position = line_.size();
        cut_.results.push_back(point);
      }
    }
    findSizeReads();
    return checked();
  }

  Cut around(const std::string& module) {
    const std::vector<Outline::Steps> calls = outline_.callsOf(module);
    mergedStepsOf(module, true);
    if (calls.empty()) {
      throw usageError(fmt::format("there is no module '{}' with calls", module),
                       suggest(module, outline_.modulePaths()));
    }
    for (const Outline::Steps& steps : calls) {
      std::ranges::copy(resultsOf(steps, module), std::back_inserter(cut_.results));
      addInputsOf(steps, [](const Value& value) { return value.tensorType() != nullptr; });
    }
    findSizeReads();
    const IdMap<Value, bool> isComputable = computableNumbers();
    for (const Outline::Steps& steps : calls)
      addInputsOf(steps, [&](const Value& value) { return !isComputable.get(value); });
    return checked();
  }

 private:
  Points resultsOf(const Outline::Steps& steps, const std::string& module) const {
    Points results;
    for (Value* value : outline_.resultsOf(steps)) results.push_back({value, steps.back() + 1});
    if (results.empty()) throw usageError(fmt::format("the module '{}' makes no tensor", module));
    return results;
  }

  /// Throws if the module no longer gives what it did or, with `doInputsMatter`, no longer takes
  /// what it did. Otherwise returns the steps of the calls that do work from both inside and
  /// outside it, and give its results.
  Outline::Steps mergedStepsOf(const std::string& module, bool doInputsMatter) const {
    const std::string path = module.substr(0, module.find('@'));
    Outline::Steps steps;
    const auto isInside = [&](std::string_view other) {
      return other == path || other.starts_with(path + ".");
    };
    for (size_t step = 0; step < line_.size(); ++step) {
      const std::vector<std::string_view> paths = mergedModulesOf(*line_[step]);
      if (std::ranges::none_of(paths, isInside) || std::ranges::all_of(paths, isInside)) continue;
      if (doInputsMatter || !isInside(paths.back())) {
        throw usageError(
            fmt::format("a pass has merged the module '{}' with calls outside it, in '{}'", path,
                        line_[step]->name()),
            "run extract before the other passes");
      }
      steps.push_back(step);
    }
    const bool takesOthers = doInputsMatter && notes_.modulesWithOtherInputs.contains(path);
    if (takesOthers || notes_.modulesWithOtherResults.contains(path)) {
      throw usageError(fmt::format("the module '{}' {} other tensors than it did, since a pass has "
                                   "merged calls across its edge",
                                   path, takesOthers ? "takes" : "gives"),
                       "run extract before the other passes");
    }
    return steps;
  }

  /// The value of that name, or else the results of each call of the module of that name.
  Points pointsNamed(const std::string& name) const {
    if (const auto found = values_.find(name); found != values_.end()) {
      Value& value = originOf(*found->second);
      if (value.producer() != nullptr && !standsFor(*value.producer()).empty()) {
        throw usageError(
            fmt::format("'{}' no longer gives what it did, since a pass has merged '{}' into it",
                        name, standsFor(*value.producer())),
            "name that value instead, or run extract before the other passes");
      }
      // The result of a region is what its body has left at the end.
      const size_t position =
          std::max(outline_.positionOf(value), outline_.positionOf(*found->second));
      if (value.spec() || outline_.positionOf(value) > 0) return {{&value, position}};
      throw usageError(
          fmt::format("'{}' is inside control flow, which may compute it many times or never",
                      name),
          "name an operand or a result of that call; specialize can decide a cond");
    }
    for (Node* call : line_ | std::views::reverse) {
      if (standsFor(*call) == name && call->result() != nullptr)
        return {{call->result(), outline_.positionOf(*call->result())}};
    }
    const Outline::Steps merged = mergedStepsOf(name, false);
    std::vector<Outline::Steps> calls = outline_.callsOf(name);
    if (!merged.empty() && calls.size() < 2 && !contains(name, "@")) {
      Outline::Steps all;
      std::ranges::set_union(calls.empty() ? merged : calls.front(), merged,
                             std::back_inserter(all));
      calls = {all};
    }
    Points points;
    for (const Outline::Steps& steps : calls)
      std::ranges::copy(resultsOf(steps, name), std::back_inserter(points));
    if (!points.empty()) return points;
    std::vector<std::string> names = outline_.modulePaths();
    std::ranges::copy(std::views::keys(values_), std::back_inserter(names));
    throw usageError(fmt::format("there is no value or module '{}'", name), suggest(name, names));
  }

  /// Adds to the inputs of the cut the wanted values that these steps read from outside, in the
  /// order of their first reads. Stored tensors stay stored.
  void addInputsOf(const Outline::Steps& steps, FunctionRef<bool(const Value&)> isWanted) {
    IdMap<Node, bool> readsOffInput;
    for (const Cut::SizeRead& read : cut_.sizeReads) readsOffInput[*read.call] = true;
    for (const size_t step : steps) {
      if (readsOffInput.get(*line_[step])) continue;
      forEachRead(*line_[step], [&](Value& value) {
        const bool isArgument =
            !outline_.isMadeIn(steps, value) && (!value.spec() || value.is(InputKind::User));
        if (!isArgument || !isWanted(value) || hasPointFor(cut_.inputs, value)) return;
        cut_.inputs.push_back({&value, value.spec() && !analysis_.facts(value).isWritten
                                           ? 0
                                           : std::max(steps.front(), outline_.positionOf(value))});
      });
    }
  }

  /// Finds the sizes that can be read off an input of the cut instead. Export reads each
  /// dynamic size off the first input that has it, which the part would else need just for that.
  void findSizeReads() {
    std::vector<Value*> sources;
    for (const Cut::Point& point : cut_.inputs) {
      if (isDynamic(*point.value) && !analysis_.facts(*point.value).isReshaped)
        sources.push_back(point.value);
    }
    sources = valuesWithReliableSizes(std::move(sources), rewriter_);
    for (Node* call : line_) {
      const Value* size = computesSize(*call) ? call->result() : nullptr;
      if (size == nullptr || !isInteger(*size) || hasPointFor(cut_.inputs, *size) ||
          analysis_.trustIn(*size) < Trust::Sizes ||
          analysis_.whyUntouchable(*call) != Reason::None)
        continue;
      if (const auto source = SizeSource::find(*std::get<ScalarType>(size->type()).expr, sources)) {
        const auto input = std::ranges::find(cut_.inputs, source->input, &Cut::Point::value);
        cut_.sizeReads.push_back(
            {call, static_cast<size_t>(input - cut_.inputs.begin()), source->dim});
      }
    }
  }

  /// Marks the numbers that the part can compute from the inputs that the cut has so far.
  IdMap<Value, bool> computableNumbers() const {
    IdMap<Value, bool> isComputable;
    for (const Cut::SizeRead& read : cut_.sizeReads) isComputable[*read.call->result()] = true;
    for (const Node* call : line_) {
      if (call->result() == nullptr || call->result()->tensorType() != nullptr) continue;
      bool follows = isPythonMath(call->op()) || call->family().starts_with("aten.sym_");
      forEachRead(*call, [&](const Value& operand) {
        follows &= isComputable.get(operand) || hasPointFor(cut_.inputs, operand);
      });
      isComputable[*call->result()] |= follows;
    }
    return isComputable;
  }

  /// Whether the tensor may be a view that leaves out some of its storage.
  bool mayLeaveOutElements(const Value& value) const {
    if (value.isStored()) {
      const Tensor& tensor = rewriter_.program().storedFor(value).tensor;
      return tensor.hasValues() && !coversStorage(tensor);
    }
    const Effects::Alias* alias =
        value.producer() != nullptr ? analysis_.effects(*value.producer()).aliasOf(value) : nullptr;
    if (alias == nullptr || !alias->isCertain) return false;
    const Value& base = originOf(*alias->operand);
    if (base.tensorType() == nullptr) return false;
    const auto own = value.tensorType()->geometry();
    const auto whole = base.tensorType()->geometry();
    const bool hasAll = value.tensorType()->isLaidOutLike(*base.tensorType()) ||
                        (own && whole && own->isDense() && own->numel() == whole->numel());
    return !hasAll || mayLeaveOutElements(base);
  }

  /// Whether a call such as `as_strided` may see the storage around this tensor. An input in its
  /// place would lie at another offset, or have nothing beside it.
  bool isSeenAround(const Value& value, size_t position) const {
    if (value.is(InputKind::User) || !analysis_.facts(value).isStorageSeen) return false;
    if (!value.tensorType()->offset.is(0)) return true;
    // An unknown operator may depend on an offset, but is not taken to read outside its operand.
    bool isSeen = false;
    const auto look = [&](const Node& call) {
      if (!has(call, Trait::SeesStorage)) return;
      call.forEachOperand([&](const Value& operand) {
        isSeen |= analysis_.aliasSetOf(operand) == analysis_.aliasSetOf(value);
      });
    };
    for (const Node* call : line_ | std::views::drop(position)) {
      look(*call);
      for (const Graph* body : call->subgraphs()) forEachNode(*body, look);
    }
    return isSeen && mayLeaveOutElements(value);
  }

  /// Returns the cut, or throws a usage error for a value that a part cannot take or give.
  Cut checked() {
    for (const Points* points : {&cut_.inputs, &cut_.results}) {
      for (const auto& [value, position] : *points) {
        const TensorType* type = value->tensorType();
        const bool isPlain = type != nullptr ? !analysis_.isOpaque(*value) : isInteger(*value);
        if (points == &cut_.inputs && type != nullptr && isSeenAround(*value, position)) {
          throw usageError(
              fmt::format("'{}' lies inside a larger tensor, and a call such as as_strided would "
                          "see that across the cut",
                          value->name()),
              value->isStored() ? "leave it stored" : "cut before the view is taken");
        }
        if (isPlain || (points == &cut_.inputs && value->is(InputKind::User))) continue;
        throw usageError(fmt::format("cannot cut at '{}', which is {}", value->name(),
                                     type != nullptr ? "a tensor subclass or inside vmap"
                                                     : toString(value->type())),
                         "a part takes and gives plain tensors and dynamic integers");
      }
    }
    return std::move(cut_);
  }

  Rewriter& rewriter_;
  const Analysis& analysis_;
  Outline outline_;
  const std::vector<Node*>& line_ = outline_.line();
  ValuesByName values_;
  WeightNotes notes_;
  Cut cut_;
};

}  // namespace

Cut Cut::between(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                 Rewriter& rewriter) {
  return CutFinder(rewriter).between(inputs, outputs);
}

Cut Cut::around(const std::string& module, Rewriter& rewriter) {
  return CutFinder(rewriter).around(module);
}

}  // namespace pt2opt
