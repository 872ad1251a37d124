#include "edit/cut.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "edit/input_edit.h"
#include "eval/python_math.h"
#include "ir/straight_line.h"
#include "ir/wrapped_call.h"
#include "support/text.h"

namespace pt2opt {
namespace {

using Points = std::vector<Cut::Point>;

/// The indexes of the calls that one call of a module makes, in order.
using ModuleCallSteps = std::vector<size_t>;

bool has(const Points& points, const Value& value) {
  return std::ranges::count(points, &value, &Cut::Point::value) > 0;
}

bool isInteger(const Value& value) {
  const auto* scalar = std::get_if<ScalarType>(&value.type);
  return scalar != nullptr && scalar->kind == ScalarType::Kind::Int && scalar->expr;
}

class CutFinder {
 public:
  CutFinder(const Program& program, const Analysis& analysis)
      : analysis_(analysis), line_(straightLine(program)), values_(valuesByName(program)) {
    for (size_t step = 0; step < line_.size(); ++step) {
      for (const Node* call = line_[step]; call != nullptr; call = call->graph().owner())
        momentAfter_[*call] = step + 1;
    }
    auto spec = program.outputSpecs.begin();
    for (const NamedArgument& output : program.graph().outputs()) {
      if (!(spec++)->reachesCaller()) continue;
      for (Value* value : valuesIn(output.argument)) isReturned_[originOf(*value)] = true;
    }
  }

  Cut between(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
    for (const std::string& name : inputs) {
      for (const Cut::Point& point : pointsNamed(name)) {
        if (has(cut_.inputs, *point.value))
          throw usageError(fmt::format("'{}' is given as an input twice", point.value->name));
        cut_.inputs.push_back(point);
      }
    }
    for (const std::string& name : outputs) {
      for (Cut::Point point : pointsNamed(name)) {
        // A tensor that is filled in place is returned under the name that it had when it was
        // empty.
        if (values_.contains(name) && isReturned_.get(*point.value)) point.moment = line_.size();
        cut_.results.push_back(point);
      }
    }
    findSizeReads();
    return checked();
  }

  Cut around(const std::string& module) {
    const std::vector<ModuleCallSteps> calls = callsOf(module);
    if (calls.empty()) {
      throw usageError(fmt::format("there is no module '{}' with calls", module),
                       suggest(module, modulePaths()));
    }
    for (const ModuleCallSteps& steps : calls) {
      std::ranges::copy(resultsOf(steps, module), std::back_inserter(cut_.results));
      addInputsOf(steps, [](const Value& value) { return value.tensorType() != nullptr; });
    }
    findSizeReads();
    const IdMap<Value, bool> isAtHand = numbersAtHand();
    for (const ModuleCallSteps& steps : calls)
      addInputsOf(steps, [&](const Value& value) { return !isAtHand.get(value); });
    return checked();
  }

 private:
  size_t momentOf(const Value& value) const {
    return value.producer() != nullptr ? momentAfter_.get(*value.producer()) : 0;
  }

  Points pointsNamed(const std::string& name) const {
    if (const auto found = values_.find(name); found != values_.end()) {
      Value& value = originOf(*found->second);
      // The result of a region is what its body has left at the end.
      const size_t moment = std::max(momentOf(value), momentOf(*found->second));
      if (value.spec || momentOf(value) > 0) return {{&value, moment}};
      throw usageError(
          fmt::format("'{}' is inside control flow, which may compute it many times or never",
                      name),
          "name an operand or a result of that call; specialize can decide a cond");
    }
    Points points;
    for (const ModuleCallSteps& steps : callsOf(name))
      std::ranges::copy(resultsOf(steps, name), std::back_inserter(points));
    if (!points.empty()) return points;
    std::vector<std::string> names = modulePaths();
    std::ranges::copy(std::views::keys(values_), std::back_inserter(names));
    throw usageError(fmt::format("there is no value or module '{}'", name), suggest(name, names));
  }

  std::vector<std::string> modulePaths() const {
    std::set<std::string_view> paths;
    for (const Node* call : line_) {
      for (const ModuleFrame& frame : call->metadata.moduleStack()) paths.insert(frame.path);
    }
    paths.erase("");
    return {paths.begin(), paths.end()};
  }

  /// `relu@1` is the second call of `relu`, as PyTorch counts. A list of modules is never called
  /// itself, so all calls of its members count as one.
  std::vector<ModuleCallSteps> callsOf(const std::string& name) const {
    const std::string path = name.substr(0, name.find('@'));
    std::map<std::string_view, size_t> numbers;
    std::vector<ModuleCallSteps> calls;
    for (size_t step = 0; step < line_.size(); ++step) {
      const std::vector<ModuleFrame> stack = line_[step]->metadata.moduleStack();
      const auto frame = std::ranges::find_if(stack, [&](const ModuleFrame& one) {
        return one.path == path || one.path.starts_with(path + ".");
      });
      if (frame == stack.end()) continue;
      const auto [entry, isNew] =
          numbers.try_emplace(frame->path == path ? frame->call : "", calls.size());
      if (isNew) calls.emplace_back();
      calls[entry->second].push_back(step);
    }
    if (path == name) return calls;
    const int64_t number = parseInteger(name.substr(path.size() + 1)).value_or(-1);
    return number >= 0 && number < std::ssize(calls) ? std::vector(1, calls[number])
                                                     : std::vector<ModuleCallSteps>();
  }

  bool isMadeIn(const ModuleCallSteps& steps, const Value& value) const {
    return momentOf(value) > 0 && std::ranges::binary_search(steps, momentOf(value) - 1);
  }

  /// A file does not say what a module returned. These are the tensors that it makes and that are
  /// read outside it.
  Points resultsOf(const ModuleCallSteps& steps, const std::string& module) const {
    IdMap<Value, bool> isReadOutside = isReturned_;
    for (size_t step = steps.front(); step < line_.size(); ++step) {
      if (!std::ranges::binary_search(steps, step))
        forEachRead(*line_[step], [&](const Value& value) { isReadOutside[value] = true; });
    }
    Points own;
    Points passedOn;
    Points last;
    IdMap<Value, bool> isViewOfArgument;
    for (const size_t step : steps) {
      const Effects& effects = analysis_.effects(*line_[step]);
      for (const auto& result : line_[step]->results()) {
        if (result->tensorType() == nullptr) continue;
        if (const Effects::Alias* alias = effects.isView() ? effects.aliasOf(*result) : nullptr) {
          const Value& base = originOf(*alias->operand);
          isViewOfArgument[*result] = !isMadeIn(steps, base) || isViewOfArgument.get(base);
        }
        last = {{result.get(), steps.back() + 1}};
        if (isReadOutside.get(*result))
          (isViewOfArgument.get(*result) ? passedOn : own).push_back(last.front());
      }
    }
    if (last.empty()) throw usageError(fmt::format("the module '{}' makes no tensor", module));
    // Where `x.to(dtype)` returns `x` itself, export has the caller go on with that result too.
    return !own.empty() ? own : !passedOn.empty() ? passedOn : last;
  }

  /// What it reads from outside, in the order in which it first does.
  void addInputsOf(const ModuleCallSteps& steps, FunctionRef<bool(const Value&)> isWanted) {
    for (const size_t step : steps) {
      forEachRead(*line_[step], [&](Value& value) {
        const bool isArgument =
            !isMadeIn(steps, value) && (!value.spec || value.is(InputKind::User));
        if (!isArgument || !isWanted(value) || has(cut_.inputs, value)) return;
        cut_.inputs.push_back({&value, value.spec && !analysis_.facts(value).isWritten
                                           ? 0
                                           : std::max(steps.front(), momentOf(value))});
      });
    }
  }

  /// Export reads each dynamic size off the first input that has it. The part would need that input
  /// for its size alone.
  void findSizeReads() {
    std::vector<Value*> sources;
    for (const Cut::Point& point : cut_.inputs) {
      if (analysis_.trustIn(*point.value) >= Trust::Sizes &&
          !analysis_.facts(*point.value).isReshaped)
        sources.push_back(point.value);
    }
    for (Node* call : line_) {
      const Value* size = call->result();
      if (call->op() != "aten.sym_size.int" || !isInteger(*size) || has(cut_.inputs, *size) ||
          analysis_.trustIn(*size) < Trust::Sizes ||
          analysis_.whyUntouchable(*call) != Reason::None)
        continue;
      if (const auto source = SizeSource::find(*std::get<ScalarType>(size->type).expr, sources)) {
        const auto input = std::ranges::find(cut_.inputs, source->input, &Cut::Point::value);
        cut_.sizeReads.push_back(
            {call, static_cast<size_t>(input - cut_.inputs.begin()), source->dim});
      }
    }
  }

  /// Those that follow from the sizes of the inputs so far.
  IdMap<Value, bool> numbersAtHand() const {
    IdMap<Value, bool> isAtHand;
    for (const Cut::SizeRead& read : cut_.sizeReads) isAtHand[*read.call->result()] = true;
    for (const Node* call : line_) {
      if (call->result() == nullptr || call->result()->tensorType() != nullptr) continue;
      bool follows = isPythonMath(call->op()) || call->family().starts_with("aten.sym_");
      forEachRead(*call, [&](const Value& operand) {
        follows &= isAtHand.get(operand) || has(cut_.inputs, operand);
      });
      isAtHand[*call->result()] |= follows;
    }
    return isAtHand;
  }

  Cut checked() {
    for (const Points* points : {&cut_.inputs, &cut_.results}) {
      for (const auto& [value, moment] : *points) {
        const TensorType* type = value->tensorType();
        const bool isPlain = type != nullptr ? !analysis_.isOpaque(*value) : isInteger(*value);
        if (isPlain || (points == &cut_.inputs && value->is(InputKind::User))) continue;
        throw usageError(fmt::format("cannot cut at '{}', which is {}", value->name,
                                     type != nullptr ? "a tensor subclass or inside vmap"
                                                     : toString(value->type)),
                         "a part takes and gives plain tensors and dynamic integers");
      }
    }
    return std::move(cut_);
  }

  const Analysis& analysis_;
  std::vector<Node*> line_;
  ValuesByName values_;
  /// Also for regions; 0 for a call inside control flow.
  IdMap<Node, size_t> momentAfter_;
  IdMap<Value, bool> isReturned_;
  Cut cut_;
};

}  // namespace

Cut Cut::between(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                 const Program& program, const Analysis& analysis) {
  return CutFinder(program, analysis).between(inputs, outputs);
}

Cut Cut::around(const std::string& module, const Program& program, const Analysis& analysis) {
  return CutFinder(program, analysis).around(module);
}

void forEachRead(const Node& call, FunctionRef<void(Value&)> visit) {
  const Value* token = tokenOf(call);
  call.forEachOperand([&](Value& operand) {
    // A token only orders calls.
    if (&operand != token) visit(originOf(operand));
  });
  const auto visitInline = [&](const Node& inner) {
    inner.forEachOperand([&](Value& operand) {
      if (operand.is(InputKind::Inline)) visit(operand);
    });
  };
  for (const Graph* body : call.subgraphs()) {
    forEachGraph(*body, [&](const Graph& graph) {
      std::ranges::for_each(graph.nodes(), visitInline);
      visitInline(graph.exit());
    });
  }
}

}  // namespace pt2opt
