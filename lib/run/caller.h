#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "run/inputs.h"
#include "run/instance.h"

namespace pt2opt {

/// One call of a comparison. It counts inputs and results in the order of the first program.
struct Call {
  /// A result of the call before that is a view of state. Each program gets its own.
  struct OwnResult {
    size_t index;
  };

  /// Whether a sound program may well reject it.
  bool isDoubtful() const { return batch->isDoubtful || !fedBack.empty(); }

  const Batch* batch = nullptr;
  /// For messages: "call 2 on the sample inputs".
  std::string label;
  /// What is passed in the place of some of the batch's inputs.
  std::map<size_t, std::variant<Datum, OwnResult>> fedBack;
};

/// What a caller sees of one call, but for the state. Later calls do not change it.
struct Observation {
  struct Result {
    Datum datum;
    /// Whose memory it is: "memory of its own", "the memory of output 0".
    std::string memory;
    bool isState = false;
  };

  std::vector<Result> results;
  /// As the call left them.
  std::vector<Datum> inputs;
  /// The next numbers that the generator gives.
  std::vector<Datum> draws;
};

/// Uses a program as a careless but honest caller may: it overwrites the results that it gets, and
/// passes some back in.
class Caller {
 public:
  /// The places say where the program has each input and result that a Call counts. `adapt`
  /// makes the inputs fit it: it fills in any that it has besides, or casts them.
  Caller(const Program& program, std::vector<size_t> inputPlaces, std::vector<size_t> resultPlaces,
         Backend& backend, Interpreter::Hooks hooks = {},
         std::function<void(std::vector<Datum>&)> adapt = nullptr)
      : backend_(backend),
        instance_(program, backend, std::move(hooks)),
        inputPlaces_(std::move(inputPlaces)),
        resultPlaces_(std::move(resultPlaces)),
        inputCount_(program.inputsOfKind(InputKind::User).size()),
        adapt_(std::move(adapt)) {}

  /// `inputs` are those of the call's batch. Each call is seeded with its number.
  Observation call(const Call& call, std::vector<Datum> inputs);
  Instance& instance() { return instance_; }

 private:
  Backend& backend_;
  Instance instance_;
  std::vector<size_t> inputPlaces_;
  std::vector<size_t> resultPlaces_;
  size_t inputCount_;
  std::function<void(std::vector<Datum>&)> adapt_;
  std::vector<Datum> lastResults_;
  uint64_t calls_ = 0;
};

/// Calls that pass the results of `last` for those of its `inputs` that have their types, and that
/// pass an input which it changed for another one too.
std::vector<Call> callsThatShareMemory(const Batch& batch, const std::vector<Datum>& inputs,
                                       const Observation& last);

}  // namespace pt2opt
