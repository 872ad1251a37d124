#include "pass/rewriter.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "io/schema/call_structure.h"
#include "pass/builder.h"
#include "test/unit/texts.h"

namespace pt2opt {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr const char* kChain = R"(
  input x: float32[2, 3]
  a = aten.cos(x)
  b = aten.t(a)
  return b)";

/// What a pass makes of `program`. `edit` gets the first call.
std::string after(Program& program, const std::function<void(Rewriter&, Node&)>& edit) {
  applyEdit(program, {},
            [&](Rewriter& rewriter) { edit(rewriter, program.graph().nodes().front()); });
  return print(program);
}

std::string after(const char* text, const std::function<void(Rewriter&, Node&)>& edit) {
  Program program = programOf(text);
  return after(program, edit);
}

Argument selfOf(const Node& call) { return Argument::of(*call.self()); }

}  // namespace

TEST_CASE("a created call gets its keywords and its types, and replaces another") {
  const std::string result = after(kChain, [](Rewriter& rewriter, Node& call) {
    const Node& sum =
        rewriter.create(call, {"aten.add.Tensor", {selfOf(call), {1}}, {{"alpha", {2}}}});
    rewriter.create(call, {"aten.max.dim", {selfOf(call), {0}}});
    CHECK(rewriter.replace(call, sum, {"replaced"}) == Reason::None);
  });
  CHECK(result ==
        "input x: float32[2, 3]\n"
        "add: float32[2, 3] = aten.add.Tensor(x, 1, alpha=2)\n"
        "b: float32[3, 2] strides [1, 3] = aten.t(add)\n"
        "return b\n");
}

TEST_CASE("a wrong call is refused, however a pass makes it") {
  const auto failure = [](const std::function<void(Rewriter&, Node&)>& edit) {
    return errorOf([&] { after(kChain, edit); });
  };
  CHECK_THAT(failure([](Rewriter& rewriter, Node& call) {
               rewriter.create(call, {"aten.mm", {selfOf(call)}});
             }),
             ContainsSubstring("lacks its argument 'mat2'"));
  CHECK_THAT(failure([](Rewriter& rewriter, Node& call) {
               rewriter.create(call, {"aten.coss", {selfOf(call)}});
             }),
             ContainsSubstring("did you mean 'aten.cos'?"));
  CHECK_THAT(failure([](Rewriter& rewriter, Node& call) {
               rewriter.create(call, {"aten.mm", {selfOf(call), selfOf(call)}});
             }),
             ContainsSubstring("cannot derive the types of a new aten.mm"));
  CHECK_THAT(failure([](Rewriter& rewriter, Node& call) {
               rewriter.edits().setArgument(call, "alpha", {1});
             }),
             ContainsSubstring("has no argument 'alpha'"));
  CHECK_THAT(failure([](Rewriter& rewriter, Node& call) {
               rewriter.edits().forward(
                   *call.result(),
                   Builder(rewriter, call).withType(call.result()->type()).call("aten.sin", {}));
             }),
             ContainsSubstring("lacks its argument 'self'"));
}

TEST_CASE("replace declines what a user or the caller could tell apart") {
  const auto reasonFor = [](const char* text, const std::function<Value&(Rewriter&, Node&)>& make,
                            int64_t growth = 0) {
    Reason reason = Reason::None;
    const std::string result = after(text, [&](Rewriter& rewriter, Node& call) {
      reason =
          rewriter.replace(call, {&make(rewriter, call)}, {.action = "replaced", .growth = growth});
    });
    CHECK(result == print(programOf(text)));
    return describe(reason).code;
  };
  const auto operand = [](Rewriter& /*rewriter*/, Node& call) -> Value& { return *call.self(); };
  const auto sine = [](Rewriter& rewriter, Node& call) -> Value& {
    return *rewriter.create(call, {"aten.sin", {selfOf(call)}}).result();
  };
  CHECK(reasonFor(kChain, operand) == "returned");
  CHECK(reasonFor(kChain, sine, int64_t{1} << 30) == "growth");
  CHECK(reasonFor(
            "input x: float32[2]\na = aten.clone(x)\nb = aten.neg_(a)\nc = aten.cos(b)\nreturn c",
            operand) == "written");
}

TEST_CASE("another type for an input reaches all calls after it") {
  const std::string result = after(kChain, [](Rewriter& rewriter, Node& call) {
    rewriter.retype(*call.self(),
                    TensorType::of(Tensor::blank(DType::Int64, Geometry::contiguous({1, 5}))));
  });
  CHECK_THAT(result, ContainsSubstring("b: float32[5, 1] = aten.t(a)"));
}

TEST_CASE("an edit of the signature keeps its parts in step") {
  Program program = programOf(kChain);
  after(program, [](Rewriter& rewriter, Node& call) {
    CallSignature signature = rewriter.signature();
    signature.setGuards({"L['x'].size()[0] == 2"});
    CHECK(signature.guards().size() == 1);
    const Type dynamic = programOf("input y: int8[s3]\nreturn y").graph().inputs().front()->type();
    signature.addInput("y", dynamic);
    signature.setResults({call.result(), call.graph().nodes().back().result()});
  });
  CHECK(CallStructure::ofInputs(program).outline == "((*, *), {})");
  CHECK(CallStructure::ofResults(program).outline == "(*, *)");
  CHECK(toString(program.ranges.at("s3"), "s3") == "2 <= s3");
  CHECK(guardsOf(program).empty());
}

}  // namespace pt2opt
