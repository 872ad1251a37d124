#include "passes/edit/extract/parted_aliases.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace pt2opt {
namespace {

/// The cut may split an alias set of the whole program into several. This is one of those.
struct Fragment {
  const Value* member = nullptr;
  /// The position of the new input that it holds, if any. That input already shows all earlier
  /// writes.
  size_t firstMoment = 0;
  size_t lastRead = 0;
};

}  // namespace

void refusePartedAliases(const Slice& slice, const std::vector<NewInput>& inputs,
                         const Analysis& ofWhole, const Analysis& ofPart, Reporter& report) {
  const auto inputFor = [&](const Value& value) {
    const auto found = std::ranges::find(inputs, &value, &NewInput::input);
    return found != inputs.end() ? &*found : nullptr;
  };
  const auto inWhole = [&](const Value& value) -> const Value& {
    return inputFor(value) != nullptr ? *inputFor(value)->original : value;
  };
  std::map<Analysis::AliasSet, std::map<Analysis::AliasSet, Fragment>> fragments;
  for (const auto& [value, position] : slice.reads()) {
    Fragment& fragment = fragments[ofWhole.aliasSetOf(inWhole(*value))][ofPart.aliasSetOf(*value)];
    if (const NewInput* input = inputFor(*value)) fragment.firstMoment = input->position;
    if (position < fragment.lastRead) continue;
    fragment.member = &inWhole(*value);
    fragment.lastRead = position;
  }

  bool hasWarned = false;
  for (const auto& [written, position] : slice.writes()) {
    for (const auto& [group, fragment] : fragments[ofWhole.aliasSetOf(inWhole(*written))]) {
      if (group == ofPart.aliasSetOf(*written) || position < fragment.firstMoment ||
          position > fragment.lastRead ||
          (position == fragment.lastRead && !slice.hasCall(position)))
        continue;
      const Node& writer = *slice.line()[position];
      const std::string cause = fmt::format(
          "'{}' ({}) may write to '{}' through '{}', and across the cut they would share no memory",
          writer.name(), writer.op(), fragment.member->name(), inWhole(*written).name());
      if (!ofPart.effects(writer).isUnknown)
        throw usageError(cause, "cut before the view is taken, or after that write");
      if (!std::exchange(hasWarned, true))
        report.warn(cause + "; if it does not, say so with --pure-op");
    }
  }
}

}  // namespace pt2opt
