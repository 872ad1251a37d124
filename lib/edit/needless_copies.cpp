#include "edit/needless_copies.h"

namespace pt2opt {
namespace {

std::optional<Geometry> trueGeometryOf(const Value* value, const Analysis& analysis) {
  const bool isSure = value != nullptr && value->tensorType() != nullptr &&
                      analysis.trustIn(*value) >= Trust::Sizes;
  return isSure ? value->tensorType()->geometry() : std::nullopt;
}

bool makesContiguous(const Node* call) {
  const Argument* format = call != nullptr ? call->argument("memory_format") : nullptr;
  return format != nullptr && call->op() == "aten.clone.default" &&
         format->literal<MemoryFormat>() != nullptr &&
         *format->literal<MemoryFormat>() == MemoryFormat::Contiguous;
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
    const Node& merged =
        rewriter.create(view, {.op = "aten.view_copy",
                               .arguments = {Argument::of(*source), Argument::of(to->sizes)},
                               .fallback = {view.result()->type}});
    rewriter.replace(view, merged, {"merged", "with the copy before it, as " + merged.name()});
  });
}

}  // namespace pt2opt
