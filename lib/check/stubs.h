#pragma once

#include <set>
#include <string>
#include <vector>

#include "check/comparison.h"
#include "eval/interpreter.h"

namespace pt2opt {

/// Lets two programs be compared past operators that cannot be run.
///
/// A stubbed call of the first program gets seeded results, and its arguments are noted. The second
/// program has to make the same calls in the same order, and gets the same results. So equal
/// arguments show that the programs agree up to the operator, and equal outputs that they agree
/// after it, at least on the made-up results. A pure operator gives equal results for equal
/// arguments, so its calls may be merged, moved or dropped.
class Stubs {
 public:
  Stubs(const Program& first, const Program& second, StubChoice choice, const Tolerance& tolerance,
        Backend& backend)
      : choice_(std::move(choice)),
        tolerance_(tolerance),
        backend_(backend),
        first_(*this, first),
        second_(*this, second) {}

  /// Both are null if nothing is to be stubbed.
  Interpreter::StandIn* forFirst() { return choice_.stubbed.empty() ? nullptr : &first_; }
  Interpreter::StandIn* forSecond() { return choice_.stubbed.empty() ? nullptr : &second_; }

  /// Returns and forgets how the stubbed calls have compared so far. If the second program
  /// `hasEnded`, a call that it left out is a difference too.
  std::vector<Comparison::Subject> takeFindings(bool hasEnded);
  /// Forgets all calls, and starts over with the first seed.
  void restart();

  /// The operators that were stood in for.
  const std::set<std::string>& operators() const { return operators_; }

 private:
  class Side final : public Interpreter::StandIn {
   public:
    Side(Stubs& stubs, const Program& program) : stubs_(stubs), program_(program) {}

    bool covers(const Node& node) const override;
    std::vector<Datum> resultsOf(const Node& node, Interpreter::Lookup lookup,
                                 const SymbolValues& symbols) override;

   private:
    Stubs& stubs_;
    const Program& program_;
  };

  struct Call {
    const Node* node = nullptr;
    std::string op;
    bool isPure = false;
    /// Lists are flattened: their items have names such as "boxes[0]".
    std::vector<std::pair<std::string, Datum>> arguments;
    std::vector<Datum> results;
  };

  void addArgument(Call& call, const std::string& name, const Argument& argument,
                   Interpreter::Lookup lookup);
  const Call* findIdentical(const Call& call) const;
  /// The first program's call that `call` of the second repeats; null, with a finding, if none.
  const Call* findCounterpart(const Call& call);
  std::vector<Comparison::Subject> compareCalls(const Call& expected, const Call& actual) const;

  StubChoice choice_;
  Tolerance tolerance_;
  Backend& backend_;
  Side first_;
  Side second_;
  /// The calls of the first program. The second has repeated all before `next_` that are not pure.
  std::vector<Call> calls_;
  size_t next_ = 0;
  uint64_t seed_ = 0;
  std::vector<Comparison::Subject> findings_;
  std::set<std::string> operators_;
};

}  // namespace pt2opt
