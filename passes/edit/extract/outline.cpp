#include "passes/edit/extract/outline.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/straight_line.h"
#include "support/text.h"

namespace pt2opt {

Outline::Outline(const Program& program, const Analysis& analysis)
    : analysis_(analysis), line_(straightLine(program)) {
  for (size_t step = 0; step < line_.size(); ++step) {
    for (const Node* call = line_[step]; call != nullptr; call = call->graph().owner())
      positionAfter_[*call] = step + 1;
  }
  auto spec = program.outputSpecs.begin();
  for (const NamedArgument& output : program.graph().outputs()) {
    if (!(spec++)->reachesCaller()) continue;
    for (Value* value : valuesIn(output.argument)) isReturned_[originOf(*value)] = true;
  }
}

size_t Outline::positionOf(const Value& value) const {
  return value.producer() != nullptr ? positionAfter_.get(*value.producer()) : 0;
}

std::vector<std::string> Outline::modulePaths() const {
  std::set<std::string_view> paths;
  for (const Node* call : line_) {
    for (const ModuleFrame& frame : call->metadata().moduleStack()) paths.insert(frame.path);
  }
  paths.erase("");
  return {paths.begin(), paths.end()};
}

std::vector<Outline::Steps> Outline::callsOf(const std::string& name) const {
  const std::string path = name.substr(0, name.find('@'));
  std::map<std::string_view, size_t> numbers;
  std::vector<Steps> calls;
  for (size_t step = 0; step < line_.size(); ++step) {
    const std::vector<ModuleFrame> stack = line_[step]->metadata().moduleStack();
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
                                                   : std::vector<Steps>();
}

bool Outline::isMadeIn(const Steps& steps, const Value& value) const {
  return positionOf(value) > 0 && std::ranges::binary_search(steps, positionOf(value) - 1);
}

std::vector<Value*> Outline::resultsOf(const Steps& steps) const {
  IdMap<Value, bool> isReadOutside = isReturned_;
  IdMap<Value, bool> isReadInside;
  std::set<Analysis::AliasSet> written;
  for (size_t step = steps.front(); step < line_.size(); ++step) {
    const bool isInside = std::ranges::binary_search(steps, step);
    forEachRead(*line_[step], [&](const Value& value) {
      (isInside ? isReadInside : isReadOutside)[value] = true;
    });
    const Effects& effects = analysis_.effects(*line_[step]);
    if (!isInside || effects.isUnknown) continue;
    for (const Value* value : effects.writes) written.insert(analysis_.aliasSetOf(*value));
  }

  std::vector<Value*> results;
  // Views of an argument count as results only if there are no others. The outside may read one by
  // chance: `cse` has merged an equal view with it, or it is an `x.to(dtype)` that returned `x`.
  std::vector<Value*> borrowed;
  std::vector<Value*> last;
  IdMap<Value, bool> viewsArgument;
  for (const size_t step : steps) {
    forEachRead(*line_[step], [&](Value& value) {
      const bool isFilledIn =
          !isMadeIn(steps, value) && written.contains(analysis_.aliasSetOf(value));
      if (isFilledIn && std::exchange(isReadOutside[value], false)) results.push_back(&value);
    });
    const Effects& effects = analysis_.effects(*line_[step]);
    for (const auto& result : line_[step]->results()) {
      if (result->tensorType() == nullptr) continue;
      bool isBorrowed = false;
      if (const Effects::Alias* alias = effects.isView() ? effects.aliasOf(*result) : nullptr) {
        const Value& base = originOf(*alias->operand);
        viewsArgument[*result] = !isMadeIn(steps, base) || viewsArgument.get(base);
        isBorrowed = viewsArgument.get(*result) &&
                     (isReadInside.get(*result) || has(*line_[step], Trait::Converts));
      }
      last = {result.get()};
      if (isReadOutside.get(*result)) (isBorrowed ? borrowed : results).push_back(result.get());
    }
  }
  return !results.empty() ? results : !borrowed.empty() ? borrowed : last;
}

}  // namespace pt2opt
