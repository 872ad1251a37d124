#include "analysis/reason.h"

#include <array>

namespace pt2opt {

const ReasonText& describe(Reason reason) {
  static constexpr auto kTexts = std::to_array<ReasonText>({
      {"", "", ""},
      {"written", "the program may write to the tensor, or to an alias of it", ""},
      {"returned", "the tensor, or an alias of it, is returned, so the caller may write to it", ""},
      {"gradient", "the program outputs the gradient of the weight", ""},
      {"not-frozen", "the weight may be reloaded later", "--freeze all"},
      {"skipped", "the call or the tensor is protected", "drop the --skip that matches it"},
      {"preserved", "a preserved call signature names the value",
       "export without preserve_module_call_signature"},
      {"opaque", "the value comes from a tensor subclass, a custom object or vmap",
       "unwrap-subclasses, for a subclass"},
      {"no-values", "the tensor was saved on the meta device or as a fake tensor",
       "fold-meta, for the meta device"},
      {"random", "the call draws random numbers",
       "export the model in eval mode, if this is dropout"},
      {"effect", "the call has an effect outside its results", ""},
      {"unknown-operator", "pt2opt cannot tell what the operator does, or cannot run it",
       "--load-ops with --pure-op"},
      {"autocast", "the call runs under autocast for another device than the CPU", ""},
      {"grad-enabled", "the call runs in a region that turns gradients on", ""},
      {"growth", "storing the result would pass the budget", "a larger --max-growth"},
      {"broadcast", "the result repeats its elements with a stride of 0", ""},
      {"dequantize", "storing the result would undo a quantization", ""},
      {"uninitialized", "the result is uninitialised memory", ""},
      {"constructor", "the call is a constructor, and none of its users folds", "compute-aot"},
      {"shared-argument", "an argument has other users", "fuse-const-args:single-user=false"},
      {"linear", "the transpose is how a back end recognises a linear layer",
       "fuse-const-args:keep-linear=false"},
      {"control-flow",
       "control flow holds a call that cannot be folded, or takes the value only by name", ""},
      {"symbol", "the types of calls that stay need the symbol of its data-dependent result", ""},
      {"layout", "a copy of the result would have other strides", ""},
      {"too-large", "computing the result needs more memory than the limit", ""},
      {"failed", "the call raised an error", ""},
      {"mismatch", "the result differs in dtype or shape from what the exporter recorded", ""},
      {"not-constant", "the weights or statistics are computed at run time", "run default first"},
      {"lazy", "the result is conjugated or negated by a flag, by which its user picks a kernel",
       ""},
      {"machine", "the result depends on the processor or the build of PyTorch that computes it",
       ""},
      {"sparse", "the result is a sparse tensor, which no file can hold", ""},
      {"default-dtype", "the result depends on the default dtype of whoever loads the program", ""},
      {"condition", "the calls look like what a rule rewrites, but do not meet its conditions", ""},
      {"out-of-range", "a new weight would be too large or too small for its dtype", ""},
      {"slower", "the change would cost more time than it saves", ""},
      {"asked", "the call or the tensor is to keep its precision",
       "drop the keep= that matches it"},
      {"unsupported", "the lower precision is not made for such a call", ""},
      {"large", "an operand or a result is, or may be, too large for 16 bits", ""},
      {"delicate", "the call loses too much in 16 bits, as sums, powers and angles do", ""},
      {"untraced", "no calibration input reaches the call, so its range is unknown",
       "inputs= that reach it"},
      {"accuracy", "in the lower precision, the call is among those that hurt the results most",
       "a looser bar"},
      {"lowering", "ExecuTorch would refuse or misread the result", ""},
  });
  static_assert(kTexts.size() == static_cast<size_t>(kLastReason) + 1);
  return kTexts.at(static_cast<size_t>(reason));
}

}  // namespace pt2opt
