#pragma once

#include "run/inputs.h"
#include "run/instance.h"

namespace pt2opt {

/// Gathers one kind of statistic while a program runs. Any number of them can watch one run.
class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  /// Each input of the program, as a call of it starts.
  virtual void onInput(const Value& /*input*/, const Datum& /*datum*/) {}
  /// Each call that is about to be made.
  virtual void onCall(const Node& /*call*/, Interpreter::Lookup /*operands*/,
                      const CallOptions& /*options*/) {}
  /// Each result, before any later call can write to it.
  virtual void onResult(const Value& /*result*/, const Datum& /*datum*/) {}
  /// What the caller gets at the end.
  virtual void onOutcome(const Batch& /*batch*/, const Instance::Outcome& /*outcome*/) {}
};

}  // namespace pt2opt
