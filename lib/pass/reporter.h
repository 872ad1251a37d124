#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "pass/log.h"

namespace pt2opt {

struct Session;

/// What one pass says of its work. Nothing here changes the program.
class Reporter {
 public:
  Reporter(Session& session, std::string pass) : session_(session), pass_(std::move(pass)) {}

  /// Remarks on a call or a stored input that the pass has changed. A call that is replaced or
  /// discarded gets its remark from that.
  void changed(const Node& call, std::string_view action, std::string detail = {});
  void changed(const Value& input, std::string_view action, std::string detail = {});
  /// Remarks on why a candidate stays. For a call, this replaces any earlier reason.
  void kept(const Node& call, Reason reason, std::string detail = {});
  void kept(const Value& input, Reason reason, std::string detail = {});
  /// Makes the remarks of this pass suggest `remedy` for `reason`, instead of the usual one. With
  /// an empty `remedy`, they suggest none.
  void advise(Reason reason, std::string remedy) { remedies_[reason] = std::move(remedy); }

  /// Adds a line to the summary and the reports.
  void note(const std::string& text);
  /// These tell the user at once. All three put the name of the pass in front.
  void warn(const std::string& text);
  void inform(const std::string& text);
  /// Says that a change keeps less of the results than the pass usually does.
  void loosen(Exactness exactness);

  const std::string& pass() const { return pass_; }
  Log& log();
  /// The remark that changed() would add.
  Remark remarkOn(const Node& call, std::string_view action, std::string detail) const;

 private:
  void add(const Value& input, std::string_view action, Reason reason, std::string detail);
  std::optional<std::string> remedyFor(Reason reason) const;

  Session& session_;
  std::string pass_;
  std::map<Reason, std::string> remedies_;
};

}  // namespace pt2opt
