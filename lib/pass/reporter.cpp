#include "pass/reporter.h"

#include <algorithm>

#include "pass/session.h"

namespace pt2opt {

Log& Reporter::log() { return session_.log; }

Remark Reporter::remarkOn(const Node& call, std::string_view action, std::string detail) const {
  return {.pass = pass_,
          .node = call.name(),
          .op = call.op(),
          .action = std::string(action),
          .detail = std::move(detail),
          .sourceLine = call.metadata().sourceLine()};
}

void Reporter::changed(const Node& call, std::string_view action, std::string detail) {
  log().add(remarkOn(call, action, std::move(detail)));
}

void Reporter::changed(const Value& input, std::string_view action, std::string detail) {
  add(input, action, Reason::None, std::move(detail));
}

void Reporter::kept(const Node& call, Reason reason, std::string detail) {
  Remark remark = remarkOn(call, "kept", std::move(detail));
  remark.reason = reason;
  remark.ownRemedy = remedyFor(reason);
  log().addKept(call, std::move(remark));
}

void Reporter::kept(const Value& input, Reason reason, std::string detail) {
  add(input, "kept", reason, std::move(detail));
}

void Reporter::add(const Value& input, std::string_view action, Reason reason, std::string detail) {
  log().add({pass_, input.name(), "", std::string(action), reason, session_.sourcesOf(input),
             std::move(detail), remedyFor(reason)});
}

std::optional<std::string> Reporter::remedyFor(Reason reason) const {
  const auto found = remedies_.find(reason);
  return found != remedies_.end() ? std::optional(found->second) : std::nullopt;
}

void Reporter::note(const std::string& text) { log().notes.push_back(pass_ + ": " + text); }
void Reporter::warn(const std::string& text) { session_.listener.warn(pass_ + ": " + text); }
void Reporter::inform(const std::string& text) { session_.listener.inform(pass_ + ": " + text); }
void Reporter::loosen(Exactness exactness) {
  log().exactness = std::max(log().exactness, exactness);
}

}  // namespace pt2opt
