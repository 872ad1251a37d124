#include "passes/edit/specialize/needless_copies.h"

#include "pass/builder.h"

namespace pt2opt {
namespace {

std::optional<Geometry> trueGeometryOf(const Value* value, const Analysis& analysis) {
  const bool isSure = value != nullptr && value->tensorType() != nullptr &&
                      analysis.trustIn(*value) >= Trust::Sizes;
  return isSure ? value->tensorType()->geometry() : std::nullopt;
}

bool makesContiguous(const Node* call) {
  return call != nullptr && call->op() == "aten.clone.default" &&
         call->passed("memory_format").is(MemoryFormat::Contiguous);
}

}  // namespace

void mergeCopiesIntoViews(Rewriter& rewriter) {
  if (rewriter.program().origin.dialect != "ATEN") return;
  const Analysis& analysis = rewriter.analysis();
  rewriter.forEachCall([&](Node& view) {
    const Value* copy = view.op() == "aten.view.default" ? view.self() : nullptr;
    if (copy == nullptr || !makesContiguous(copy->producer()) || !copy->hasOneUse() ||
        analysis.whyUntouchable(*copy->producer()) != Reason::None)
      return;
    Value* source = copy->producer()->self();
    const std::optional<Geometry> from = trueGeometryOf(source, analysis);
    const std::optional<Geometry> to = trueGeometryOf(view.result(), analysis);
    // `simplify` removes a copy of what is contiguous already.
    if (!from || !to || from->isContiguous() || !from->stridesAsView(to->sizes)) return;
    const Node& merged = Builder(rewriter, view)
                             .withFallback(view.result()->type())
                             .create("aten.view_copy", {*source, to->sizes});
    rewriter.replace(view, merged, {"merged", "with the copy before it, as " + merged.name()});
  });
}

}  // namespace pt2opt
