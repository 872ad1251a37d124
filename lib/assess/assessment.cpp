#include "assess/assessment.h"

#include <algorithm>
#include <array>

#include "assess/findings.h"

namespace pt2opt {

Assessment Assessment::of(const Program& program, const Target& target) {
  Assessment assessment{.target = &target, .program = program.name};
  findUnloadableTensors(program, assessment);
  if (target.isPyTorch) {
    findFaultsInPyTorch(program, assessment);
  } else {
    const Dataflow dataflow(program);
    const Placement placement(dataflow, target);
    assessment.factsFrom = Facts::of(target.facts).source();
    findFaultsOfCalls(placement, assessment);
    findFaultsOfInterface(dataflow, assessment);
    findFaultsOfWrites(dataflow, assessment);
    findFaultsOfLayout(placement, assessment);
    if (target.needsIntegers()) {
      findFaultsInIntegerDelegate(placement, assessment);
    } else if (target.delegate) {
      findFaultsInDelegate(placement, assessment);
    }
    weighWork(placement, assessment);
  }
  std::ranges::stable_sort(assessment.findings, {}, &Finding::severity);
  return assessment;
}

void Assessment::add(Finding finding, const Node* call) {
  auto known = std::ranges::find(findings, finding.message, &Finding::message);
  if (known == findings.end()) known = findings.insert(known, std::move(finding));
  if (call == nullptr) return;
  if (known->severity != Severity::Slow) places[*call] = Place::Fault;
  if (known->calls.empty() || known->calls.back().name != call->name())
    known->calls.push_back(Site::of(*call));
}

void Assessment::addUnjudged(std::string message, const Node* call) {
  auto known = std::ranges::find(unjudged, message, &Unjudged::message);
  if (known == unjudged.end()) known = unjudged.insert(known, {std::move(message)});
  if (call == nullptr) return;
  places[*call] = std::max(places.get(*call), Place::Unknown);
  known->calls.push_back(Site::of(*call));
}

bool Assessment::hasFault() const {
  return std::ranges::any_of(findings,
                             [](const Finding& one) { return one.severity != Severity::Slow; });
}

std::string_view Assessment::verdict() const {
  if (!hasFault() && !unjudged.empty()) return "cannot tell";
  return findings.empty() ? "fine" : nameOf(findings.front().severity);
}

std::string_view nameOf(Severity severity) {
  constexpr auto kNames = std::to_array<std::string_view>({"wrong", "fails", "slow"});
  return kNames.at(static_cast<size_t>(severity));
}

Remedy legalizing(const Target& target) { return {{"legalize:for=" + std::string(target.name)}}; }

}  // namespace pt2opt
