// Before and after:
//
//   y = aten.cudnn_convolution(x, w, ...)  =>  y = aten.convolution(x, w, None, ...)
//   m = aten.ones([4], device=cuda:0)          m = aten.ones([4], device=cpu)

#include "edit/devices.h"
#include "ir/correspondence.h"
#include "passes/passes.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

Device deviceOf(const Options& options) {
  const std::string type = options.text("to");
  const std::string given = options.text("index");
  if (type == "cpu" && !given.empty()) throw usageError("the CPU has no index");
  if (type == "cpu") return {};
  // LibTorch keeps the index in a byte. A tensor on an accelerator always has an index.
  const std::optional<int64_t> index = given.empty() ? 0 : parseInteger(given);
  if (!index || *index < 0 || *index > INT8_MAX)
    throw usageError("index=" + given + ": expected a number from 0 to 127");
  return {type, index};
}

void runMoveToDevice(Rewriter& rewriter, const Options& options) {
  const Device device = deviceOf(options);
  const Program& program = rewriter.program();
  if (!namesOtherDevice(program, device)) return;
  if (isOnMeta(program)) {
    throw inputError("the program is on the meta device, so it has no values to move",
                     "run set-weights first");
  }
  if (program.origin.isEdge() && device.type != "cpu")
    throw inputError("a program in the Edge dialect stays on the CPU until it is lowered");
  Correspondence& correspondence = rewriter.beginEdit();
  correspondence.obstacle = pt2opt::moveToDevice(rewriter, device);
}

}  // namespace

Pass moveToDevice() {
  using enum OptionSpec::Type;
  return {"move-to-device",
          "Relabel the program for another device",
          "PyTorch cannot even load a file that was exported on CUDA on a machine without it. This "
          "relabels tensors, types, `device` arguments, autocast regions and sample inputs, and "
          "needs neither device. An operator that exists only on the old one is replaced by its "
          "general form, or is an error that names it. See [Editing](editing.md#move-to-device).",
          {{"to", Text, "cpu|cuda|mps|xpu", "cpu", "The kind of device"},
           {"index", Text, "N", "", "Which one of them; by default the first"}},
          runMoveToDevice};
}

}  // namespace pt2opt::passes
