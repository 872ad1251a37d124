#include <catch2/catch_test_macros.hpp>

#include "ir/mutation.h"
#include "pass/builder.h"
#include "pass/rewriter.h"
#include "pass/runner.h"
#include "passes/passes.h"
#include "test/unit/small_programs.h"
#include "test/unit/texts.h"

namespace pt2opt {
namespace {

struct Warnings final : Listener {
  void warn(const std::string& message) override { all.push_back(message); }
  std::vector<std::string> all;
};

void insertWrite(Rewriter& rewriter, const Options& /*options*/) {
  const Node& first = rewriter.program().graph().nodes().front();
  Builder(rewriter, first).call("aten.neg_", {*first.self()});
  rewriter.edits().discardAllUnused();
}

void neverSettle(Rewriter& rewriter, const Options& /*options*/) { rewriter.edits().program(); }

}  // namespace

TEST_CASE("an inserted call that writes is not swept away as unused") {
  SmallProgram b;
  b.output(b.call("aten.cos.default", b.input("x")));
  PassTable table = builtinPasses();
  table.passes.push_back({"insert-write", "", "", {}, insertWrite});
  run(Pipeline(table, "insert-write"), b.program);
  CHECK(b.program.graph().nodes().front().op() == "aten.neg_.default");
}

TEST_CASE("lift leaves a float that promotes integers to a default dtype of float64") {
  Program program = programOf("input ids: int64[3]\nmul = aten.mul.Tensor(ids, 0.1)\nreturn mul\n");
  // A text cannot say this, since its types are checked under a default of float32.
  std::get<TensorType>(mutate(*program.graph().nodes().front().result()).type).dtype =
      DType::Float64;
  const PassTable table = builtinPasses();
  const Log log = run(Pipeline(table, "lift:scalars"), program);
  CHECK_FALSE(log.changed());
}

TEST_CASE("a pipeline that does not settle says so") {
  SmallProgram b;
  b.output(b.call("aten.cos.default", b.input("x")));
  PassTable table = builtinPasses();
  table.passes.push_back({"restless", "", "", {}, neverSettle});
  table.pipelines.push_back({"again", "", "dce,restless"});
  Warnings warnings;
  run(Pipeline(table, "default,restless"), b.program, {.listener = &warnings});
  CHECK(warnings.all.empty());
  run(Pipeline(table, "again"), b.program, {.listener = &warnings});
  REQUIRE(warnings.all.size() == 1);
  CHECK(warnings.all.front().starts_with("the passes did not settle"));
}

}  // namespace pt2opt
