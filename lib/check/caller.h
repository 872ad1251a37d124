#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "run/inputs.h"
#include "run/instance.h"

namespace pt2opt {

/// One call of both programs in a comparison. Inputs and results are numbered in the order of the
/// first program.
struct Call {
  /// Stands for a result of the previous call that is a view of state. Each program is passed its
  /// own such result, so that the alias is real.
  struct OwnResult {
    size_t index;
  };

  /// Whether a correct program may well reject this call.
  bool isDoubtful() const { return batch->isDoubtful || !fedBack.empty(); }

  const Batch* batch = nullptr;
  /// For messages: "call 2 on the sample inputs".
  std::string label;
  /// By the index of an input, what is passed instead of what the batch has there.
  std::map<size_t, std::variant<Datum, OwnResult>> fedBack;
};

/// All that a caller sees of one call, except the state. It holds copies, which later calls do not
/// change.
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
  /// The next numbers that the random generator gives, which reveal its state.
  std::vector<Datum> draws;
};

/// Uses a program as a careless but honest caller may: it overwrites the results that it gets, and
/// passes some back in.
class Caller {
 public:
  /// `inputPlaces` and `resultPlaces` map the indexes that a Call uses to those of this program.
  /// `adapt` makes the inputs fit the program: it casts them, or fills in those that a Call lacks.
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
  /// From now on the program gets copies of the inputs at these places, so its writes go unseen.
  void passCopies(std::vector<size_t> places) { copiedPlaces_ = std::move(places); }
  Instance& instance() { return instance_; }

 private:
  Backend& backend_;
  Instance instance_;
  std::vector<size_t> inputPlaces_;
  std::vector<size_t> resultPlaces_;
  std::vector<size_t> copiedPlaces_;
  size_t inputCount_;
  std::function<void(std::vector<Datum>&)> adapt_;
  std::vector<Datum> lastResults_;
  uint64_t calls_ = 0;
};

/// Further calls that bring out differences in aliasing. Some pass results of `last` back in, for
/// inputs of the same type. Others pass an input that `last` has changed for a second input too.
std::vector<Call> callsThatShareMemory(const Batch& batch, const std::vector<Datum>& inputs,
                                       const Observation& last);

}  // namespace pt2opt
