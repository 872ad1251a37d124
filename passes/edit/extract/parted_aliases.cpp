#include "passes/edit/extract/parted_aliases.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace pt2opt {
namespace {

/// The cut may split an alias group of the whole program into several. This is one of those.
struct Fragment {
  const Value* member = nullptr;
  /// The moment of the new input that it holds, if any. That input already shows all earlier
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
  std::map<Analysis::Group, std::map<Analysis::Group, Fragment>> fragments;
  for (const auto& [value, moment] : slice.reads()) {
    Fragment& fragment = fragments[ofWhole.groupOf(inWhole(*value))][ofPart.groupOf(*value)];
    if (const NewInput* input = inputFor(*value)) fragment.firstMoment = input->moment;
    if (moment < fragment.lastRead) continue;
    fragment.member = &inWhole(*value);
    fragment.lastRead = moment;
  }

  bool hasWarned = false;
  for (const auto& [written, moment] : slice.writes()) {
    for (const auto& [group, fragment] : fragments[ofWhole.groupOf(inWhole(*written))]) {
      if (group == ofPart.groupOf(*written) || moment < fragment.firstMoment ||
          moment > fragment.lastRead || (moment == fragment.lastRead && !slice.hasCall(moment)))
        continue;
      const Node& writer = *slice.line()[moment];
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
