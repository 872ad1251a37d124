#include "pass/pipeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/error.h"
#include "support/sizes.h"
#include "support/text.h"
#include "target/target.h"

namespace pt2opt {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

/// `value` as the pass will read it.
std::string checked(const OptionSpec& spec, const std::string& value) {
  using enum OptionSpec::Type;
  std::string lower = lowercase(value);
  if (spec.type == Flag) {
    if (isOneOf(lower, {"", "true", "1", "yes", "on"})) return "true";
    if (isOneOf(lower, {"false", "0", "no", "off"})) return "false";
    throw usageError(fmt::format("'{}' is neither true nor false", value));
  }
  if (value.empty())
    throw usageError("needs a value", fmt::format("write {}={}", spec.name, spec.placeholder));
  if (spec.type == Size) parseSize(value);
  if (spec.type == Number && std::isnan(parseReal(value).value_or(NAN)))
    throw usageError(fmt::format("'{}' is not a number", value));
  if (!contains(spec.placeholder, "|")) return value;
  const std::vector<std::string_view> choices = split(spec.placeholder, '|');
  if (std::ranges::find(choices, lower) != choices.end()) return lower;
  throw usageError(fmt::format("'{}' is not a choice", value),
                   "choose from " + replaceAll(spec.placeholder, "|", ", "));
}

Options optionsFor(const Pass& pass, const Pipeline::Settings& settings, const Target* aim) {
  Options options;
  std::vector<std::string> names;
  for (const OptionSpec& spec : pass.options) {
    options.values[spec.name];
    names.push_back(spec.name);
  }
  for (const auto& setting : settings) {
    const std::string key = canonicalName(setting.first);
    const auto spec = std::ranges::find(pass.options, key, &OptionSpec::name);
    if (spec == pass.options.end()) {
      throw usageError(fmt::format("{} has no option '{}'", pass.name, setting.first),
                       names.empty() ? "it takes none" : suggest(key, names));
    }
    std::vector<std::string>& values = options.values[key];
    if (!values.empty() && spec->type != OptionSpec::Type::List)
      throw usageError(fmt::format("{}: {} is given twice", pass.name, key));
    values.push_back(within(pass.name + ":" + key, [&] { return checked(*spec, setting.second); }));
  }
  for (const OptionSpec& spec : pass.options) {
    std::vector<std::string>& values = options.values[spec.name];
    if (values.empty() && spec.name == "for" && aim != nullptr) values.emplace_back(aim->name);
    if (values.empty() && !spec.fallback.empty()) values.push_back(spec.fallback);
  }
  return options;
}

}  // namespace

void Pipeline::aimAt(const Target& target) {
  aim_ = &target;
  target_ = target.name;
}

void Pipeline::append(std::string_view text) {
  for (const std::string_view entry : split(text, ',')) {
    const std::vector<std::string_view> parts = split(entry, ':');
    Settings settings;
    for (size_t i = 1; i < parts.size(); ++i) {
      const size_t equals = std::min(parts[i].find('='), parts[i].size());
      settings.emplace_back(trimmed(parts[i].substr(0, equals)),
                            trimmed(parts[i].substr(std::min(equals + 1, parts[i].size()))));
    }
    append(trimmed(parts.front()), settings);
  }
}

void Pipeline::append(std::string_view name, const Settings& settings) {
  if (name.empty())
    throw usageError("the pipeline has an empty entry", "write 'none' to only convert");
  if (const Pass* pass = table_->findPass(name)) {
    Options options = optionsFor(*pass, settings, aim_);
    if (aim_ == nullptr && options.values.contains("for")) target_ = options.text("for");
    groups_.push_back({{{pass, std::move(options)}}});
    return;
  }
  const NamedPipeline* named = table_->findPipeline(name);
  if (named == nullptr) table_->refuse(name);
  if (!settings.empty()) {
    throw usageError(fmt::format("{} takes no options", named->name),
                     "give them to its passes: see `pt2opt passes`");
  }
  if (aim_ == nullptr && !named->target.empty()) target_ = named->target;
  if (named->passes.empty()) return;
  Group group{.repeats = true};
  const Pipeline expanded(*table_, named->passes);
  for (const Group& inner : expanded.groups_)
    group.stages.insert(group.stages.end(), inner.stages.begin(), inner.stages.end());
  if (aim_ != nullptr && !aim_->isPyTorch)
    std::erase_if(group.stages, [](const Stage& stage) { return stage.pass->isOnlyForPyTorch; });
  groups_.push_back(std::move(group));
}

bool Pipeline::fillIn(const std::string& option, const std::vector<std::string>& values,
                      std::string_view pass) {
  bool isTaken = false;
  for (Group& group : groups_) {
    for (Stage& stage : group.stages) {
      const auto found = stage.options.values.find(option);
      if (found == stage.options.values.end() || !found->second.empty()) continue;
      if (!pass.empty() && stage.pass->name != pass) continue;
      found->second = values;
      isTaken = true;
    }
  }
  return isTaken;
}

}  // namespace pt2opt
