#include "analysis/analysis.h"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "ir/names.h"
#include "test/unit/small_programs.h"

namespace pt2opt {
namespace {

Reason verdictOn(const SmallProgram& b, const Value& weight, const Protection& protection = {}) {
  return Analysis(b.program, libTorch(), protection).whyNotFrozen(weight);
}

Value& dropout(SmallProgram& b, Value& input, bool trains) {
  return b.call("aten.dropout.default",
                {{"input", Argument::of(input)}, {"p", {0.5}}, {"train", {trains}}});
}

}  // namespace

TEST_CASE("a weight is frozen unless an alias of it is written or returned") {
  SmallProgram b;
  Value& w = b.weight("w");
  Reason expected = Reason::None;
  SECTION("a write to a copy") { b.call("aten.neg_.default", b.call("aten.clone.default", w)); }
  SECTION("a write to a view") {
    b.call("aten.neg_.default", b.call("aten.t.default", w));
    expected = Reason::Written;
  }
  SECTION("a write to a tied name") {
    b.call("aten.neg_.default", b.weight("tied", b.program.storedFor(w).tensor));
    expected = Reason::Written;
  }
  SECTION("a mutation output") {
    b.output(b.call("aten.neg.default", w), {OutputKind::ParameterMutation, "w"});
    expected = Reason::Written;
  }
  SECTION("an unknown operator") {
    b.call("custom.thing.default", w);
    expected = Reason::Written;
  }
  SECTION("an alias that no schema declares") {
    b.output(dropout(b, w, false));
    expected = Reason::Returned;
  }
  SECTION("dropout that really drops") { b.output(dropout(b, w, true)); }
  CHECK(verdictOn(b, w) == expected);
}

TEST_CASE("batch norm writes its statistics only in training") {
  for (const bool trains : {false, true}) {
    SmallProgram b;
    Value& mean = b.weight("mean");
    b.call("aten.batch_norm.default", {{"input", Argument::of(b.input("x"))},
                                       {"running_mean", Argument::of(mean)},
                                       {"training", {trains}}});
    CHECK(verdictOn(b, mean) == (trains ? Reason::Written : Reason::None));
  }
}

TEST_CASE("state is written if a caller can hand it back to a call that writes its input") {
  SmallProgram b;
  Value& x = b.input("x");
  Value& w = b.weight("w");
  const Value& write = b.call("aten.neg_.default", x);
  b.output(w);
  const Protection nothing;
  const Analysis analysis(b.program, libTorch(), nothing);
  CHECK(analysis.whyNotFrozen(w) == Reason::Written);
  CHECK(analysis.writerOf(w) == write.producer());
}

TEST_CASE("an analysis takes in new calls, and what it handed out before stays put") {
  SmallProgram b;
  Value& x = b.input("x");
  const Value& first = b.call("aten.cos.default", x);
  const Protection nothing;
  Analysis analysis(b.program, libTorch(), nothing);
  const AliasFacts* facts = &analysis.facts(x);
  const Effects* effects = &analysis.effects(*first.producer());
  for (int i = 0; i < 1000; ++i) {
    const Value& write = b.call("aten.neg_.default", x);
    analysis.add(*write.producer());
    REQUIRE_FALSE(analysis.effects(*write.producer()).isPure());
  }
  CHECK(facts == &analysis.facts(x));
  CHECK(facts->isWritten);
  CHECK(effects == &analysis.effects(*first.producer()));
}

TEST_CASE("the user can protect a weight") {
  SmallProgram b;
  const Value& w = b.weight("layer.w");
  CHECK(verdictOn(b, w, {.freeze = Freeze::Buffers}) == Reason::NotFrozen);
  CHECK(verdictOn(b, w, {.skip = {"layer"}}) == Reason::Skipped);
  CHECK(verdictOn(b, w, {.skip = {"lay"}}) == Reason::None);
}

TEST_CASE("two results may share a storage unless both are returned") {
  SmallProgram b;
  Value& x = b.input("x");
  Value& first = b.call("aten.cos.default", x);
  Value& second = b.call("aten.cos.default", x);
  const Value& third = b.call("aten.cos.default", x);
  b.output(first);
  b.output(second);
  const Protection nothing;
  Analysis analysis(b.program, libTorch(), nothing);
  CHECK(analysis.whyNotShareable(third, second) == Reason::None);
  analysis.share(third, first);
  CHECK(analysis.whyNotShareable(third, second) == Reason::Returned);
}

TEST_CASE("every entry of the table of traits names an operator") {
  const std::vector<std::string> known = libTorch().operatorNames();
  for (const std::string& entry : operatorsWithTraits()) {
    const auto matches = [&](const std::string& op) { return matchesOperator({entry}, op); };
    INFO(entry);
    // Those of `prims` exist only in Python.
    CHECK((entry.starts_with("prims.") || std::ranges::any_of(known, matches)));
  }
}

TEST_CASE("the table of traits knows the views that the schemas declare") {
  for (const std::string& op : libTorch().operatorNames()) {
    const OperatorSchema* schema = libTorch().schema(op);
    // The dispatcher also has TorchScript's operators on lists and dicts.
    if (schema == nullptr || schema->isExternal || schema->returns.empty() ||
        schema->returns.front().item != OperatorSchema::Kind::Item::Tensor ||
        schema->parameters.empty() || !schema->parameters.front().isTensor ||
        std::ranges::any_of(schema->parameters, &OperatorSchema::Parameter::isWritten))
      continue;
    INFO(op);
    const bool isListed = OpInfo::ofOperator(op).has(Trait::View);
    CHECK(isListed == !schema->returnAliases.front().empty());
  }
}

TEST_CASE("in-place and copying forms share only some traits") {
  CHECK(OpInfo::ofOperator("aten.permute_copy").has(Trait::Permutes));
  CHECK(OpInfo::ofOperator("aten.t_").has(Trait::OneFormula));
  CHECK(!OpInfo::ofOperator("aten.t_").has(Trait::Permutes));
  CHECK(OpInfo::ofOperator("mine.empty_attention").traits.none());
  CHECK(OpInfo::ofOperator("torchao.dequantize_affine").has(Trait::Dequantizes));
  CHECK(OpInfo::ofOperator("torchao.dequantize_affine").traits.count() == 1);
}

}  // namespace pt2opt
