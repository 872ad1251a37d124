#include "pass/pass.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "support/error.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {

int64_t Options::size(std::string_view name) const { return parseSize(text(name)); }

double Options::number(std::string_view name) const { return parseReal(text(name)).value_or(0); }

const std::vector<std::string>& Options::list(std::string_view name) const {
  const auto found = values.find(name);
  if (found == values.end()) throw internalError(fmt::format("the pass has no option '{}'", name));
  return found->second;
}

const Pass* PassTable::findPass(std::string_view name) const {
  const auto found = std::ranges::find(passes, canonicalName(name), &Pass::name);
  return found != passes.end() ? &*found : nullptr;
}

const NamedPipeline* PassTable::findPipeline(std::string_view name) const {
  const auto found = std::ranges::find(pipelines, canonicalName(name), &NamedPipeline::name);
  return found != pipelines.end() ? &*found : nullptr;
}

void PassTable::refuse(std::string_view name) const {
  std::vector<std::string> names;
  for (const Pass& pass : passes) names.push_back(pass.name);
  for (const NamedPipeline& pipeline : pipelines) names.push_back(pipeline.name);
  throw usageError(fmt::format("there is no pass '{}'", name),
                   name.ends_with(".json") ? "a pipeline in a file goes after --pipeline-file"
                                           : suggest(canonicalName(name), names));
}

std::string_view nameOf(Exactness exactness) {
  return std::array{"exact", "rounding", "lossy"}.at(static_cast<size_t>(exactness));
}

std::string canonicalName(std::string_view name) { return replaceAll(lowercase(name), "_", "-"); }

}  // namespace pt2opt
