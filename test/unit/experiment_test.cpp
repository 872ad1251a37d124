// Copying a program, watching it run, trying edits on it, and checking the result.

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "calibrate/calibration.h"
#include "calibrate/experiments.h"
#include "calibrate/ranges.h"
#include "check/check.h"
#include "ir/copy.h"
#include "pass/builder.h"
#include "passes/passes.h"
#include "run/numbers.h"
#include "test/unit/small_programs.h"
#include "test/unit/texts.h"

namespace pt2opt {
namespace {

constexpr const char* kScaled = R"(
  parameter w: float32[2] values [1, 2]
  input x: float32[s0, 2]
  a = aten.mul.Tensor(x, w)
  b = aten.neg(a)
  return b
)";

void doubleTheResult(Rewriter& rewriter) {
  Node& last = rewriter.program().graph().nodes().back();
  rewriter.replace(last, {&Builder(rewriter, last).mul(*last.self(), -2)}, {"replaced"});
}

template <class Thing>
concept CanBeRenamed = requires(Thing& thing) { thing.name() = "other"; };
template <class Thing>
concept CanLoseCalls = requires(Thing& thing) { thing.nodes().clear(); };
static_assert(!CanBeRenamed<Value> && !CanLoseCalls<Graph>);

}  // namespace

TEST_CASE("a copy shares the bytes of its tensors, and nothing that an edit changes") {
  const Program program = programOf(kScaled);
  const std::string before = print(program);
  CopyMap map;
  Program copy = copyOf(program, &map);
  CHECK(copy.state.at("w").tensor.storage == program.state.at("w").tensor.storage);
  forEachValue(program.graph(), [&](const Value& value) {
    const Value& other = *map.values.get(value);
    CHECK((&other.graph() == &copy.graph() && other.id() == value.id() &&
           other.name() == value.name()));
  });
  CHECK(map.nodes.get(program.graph().nodes().back()) == &copy.graph().nodes().back());
  applyEdit(copy, {}, doubleTheResult);
  CHECK(print(copy) != before);
  CHECK(print(program) == before);
}

TEST_CASE("a rewrite is checked on batches in memory") {
  const Program original = programOf(kScaled);
  const CheckOptions options{.batches = {GivenBatch::of("mine", {countingTensor({3, 2})})}};
  Program program = copyOf(original);
  CHECK(check(original, program, {}, options).comparison.calls >= 2);
  CHECK(check(original, program, {}, options).hasPassed());

  applyEdit(program, {}, doubleTheResult);
  const CheckVerdict verdict = check(original, program, {}, options);
  CHECK(!verdict.hasPassed());
  CHECK(verdict.comparison.failedOn == "call 1 on mine");
  CHECK(verdict.comparison.worst.mostAbsolute >= 10);

  const CheckOptions misfit{.batches = {GivenBatch::of("mine", {countingTensor({3, 5})})}};
  CHECK_THAT(errorOf([&] { return check(original, program, {}, misfit); }),
             Catch::Matchers::ContainsSubstring("mine"));
}

TEST_CASE("an edit is checked only if the run has kept its steps") {
  const PassTable table = builtinPasses();
  const Program original = programOf(kScaled);
  const auto verdictWith = [&](bool keepsSteps) {
    Program program = copyOf(original);
    const Log log =
        run(Pipeline(table, "specialize:shape=x=3x2"), program, {.keepsSteps = keepsSteps});
    return check(original, program, log,
                 {.batches = {GivenBatch::of("mine", {countingTensor({3, 2})})}});
  };
  CHECK(verdictWith(true).hasPassed());
  CHECK_THAT(errorOf([&] { verdictWith(false); }),
             Catch::Matchers::ContainsSubstring("keepsSteps"));
}

TEST_CASE("what is done to a program after its last edit is checked too") {
  const PassTable table = builtinPasses();
  const Program original = programOf(kScaled);
  Program program = copyOf(original);
  const Log log = run(Pipeline(table, "specialize:shape=x=3x2"), program, {.keepsSteps = true});
  CHECK(applyEdit(program, {}, doubleTheResult).changed());
  CHECK(!check(original, program, log).hasPassed());
}

TEST_CASE("an edit that breaks the program is refused") {
  Program program = programOf(kScaled);
  const auto readTooEarly = [](Rewriter& rewriter) {
    const auto calls = rewriter.program().graph().nodes();
    rewriter.edits().setArgument(calls.front(), "self", Argument::of(*calls.back().result()));
  };
  CHECK_THAT(errorOf([&] { applyEdit(program, {}, readTooEarly); }),
             Catch::Matchers::ContainsSubstring("left a broken program"));
}

TEST_CASE("several observers watch one run") {
  struct Largest final : Observer {
    void onOutcome(const Batch& /*batch*/, const Instance::Outcome& outcome) override {
      magnitudes.push_back(Statistics::of(libTorch(), outcome.results.front().asTensor()).absMax());
    }
    std::vector<double> magnitudes;
  };
  Program program = programOf(kScaled);
  applyEdit(program, {}, [&](Rewriter& rewriter) {
    Largest largest;
    RangeObserver ranges(rewriter);
    Calibration(rewriter, {}).run({&largest, &ranges});
    CHECK(largest.magnitudes ==
          std::vector{ranges.ofResult(*program.graph().nodes().back().result())});
    CHECK(largest.magnitudes.front() > 0);
  });
}

TEST_CASE("a rerun from the first edited call measures what a whole run does") {
  Program program = programOf(R"(
    input x: float32[3, 2]
    a = aten.exp(x)
    v = aten.view(a, [6])
    b = aten.mul.Tensor(x, 2)
    c = aten.add_.Tensor(a, b)
    d = aten.mul.Tensor(v, 3)
    return d
  )");
  applyEdit(program, {}, [&](Rewriter& rewriter) {
    Experiments experiments(rewriter, Calibration(rewriter, {}).holdOut({.minSnr = 20}), 1);
    // The last comes again, to go back to an earlier checkpoint.
    for (const char* name : {"b", "b", "d", "b"}) {
      const auto edit = [&](Rewriter& copy, const CopyMap& /*map*/) {
        const NodeRange calls = copy.program().graph().nodes();
        Node& call = *std::ranges::find(calls, name, &Node::name);
        copy.edits().setArgument(call, "other", {2.5});
      };
      CHECK(experiments.scoreOf(edit).loss > 0);
      CHECK(experiments.sensitivityOf(edit) == experiments.scoreOf(edit).loss);
    }
  });
}

}  // namespace pt2opt
