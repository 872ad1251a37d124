#include "precision/roles.h"

#include <algorithm>
#include <unordered_map>

#include "ir/higher_order.h"
#include "ir/named_arguments.h"
#include "ir/traits.h"
#include "support/text.h"

namespace pt2opt::precision {
namespace {

/// An in-place form has the role of its operator. Products, lookups and followers need a CPU kernel
/// for both dtypes.
constexpr auto kRoles = std::to_array<std::pair<Role, std::string_view>>({
    {Role::Product,
     "linear matmul mm addmm bmm baddbmm einsum conv1d conv2d conv3d conv_transpose1d "
     "conv_transpose2d convolution scaled_dot_product_attention "
     "_scaled_dot_product_flash_attention_for_cpu"},
    {Role::Lookup, "embedding"},
    {Role::Follower,
     // Arithmetic and activations.
     "add sub rsub mul div neg abs maximum minimum addcmul lerp clamp clamp_min clamp_max relu "
     "relu6 hardtanh leaky_relu prelu elu gelu silu mish glu sigmoid tanh erf hardswish "
     "hardsigmoid softplus eq ne lt le gt ge isinf isnan argmax argmin amax amin "
     // Kernels that keep their sums in float32.
     "softmax _softmax _safe_softmax layer_norm native_layer_norm rms_norm group_norm "
     "native_group_norm batch_norm _native_batch_norm_legit_no_training avg_pool2d "
     "adaptive_avg_pool2d _adaptive_avg_pool2d upsample_bilinear2d "
     // Those that only move elements.
     "clone _to_copy to type_as reshape flatten contiguous copy lift_fresh_copy detach cat concat "
     "stack repeat flip roll tril triu pad constant_pad_nd index index_select gather where "
     "masked_fill slice_scatter select_scatter pixel_shuffle max_pool2d max_pool2d_with_indices "
     "upsample_nearest2d zeros_like ones_like full_like new_zeros new_ones new_full"},
    {Role::Delicate,
     "sum mean var var_mean std std_mean cumsum prod cumprod norm linalg_vector_norm logsumexp "
     "log_softmax _log_softmax pow square sqrt rsqrt reciprocal exp expm1 log log1p log2 log10"},
    {Role::Periodic, "sin cos tan polar"},
    {Role::Bystander, "sym_size sym_numel sym_stride _assert_tensor_metadata"},
});

Role roleByName(std::string_view name) {
  static const auto kByName = [] {
    std::unordered_map<std::string_view, Role> roles;
    for (const auto& [role, names] : kRoles) {
      for (const std::string_view one : split(names, ' ')) roles[one] = role;
    }
    return roles;
  }();
  const auto found = kByName.find(name);
  return found != kByName.end() ? found->second : Role::Other;
}

}  // namespace

Role roleOf(const Node& call, const Effects& effects) {
  if (HigherOrderCall::of(call)) return Role::Bystander;
  // Random numbers are drawn differently for each dtype.
  if (effects.isUnknown || effects.isRandom || effects.writes.size() > 1 || call.quantization)
    return Role::Other;
  if (effects.isPure() && !effects.aliases.empty()) {
    const bool isView = effects.isView() || has(call, Trait::View, Trait::Converts, Trait::Dropout);
    // `broadcast_tensors` gives views of several tensors, which need not share a precision.
    const bool isOfOne = std::ranges::all_of(effects.aliases, [&](const Effects::Alias& alias) {
      return alias.operand == effects.aliases.front().operand;
    });
    return isView && isOfOne ? Role::View : Role::Other;
  }
  std::string_view name = atenName(call);
  if (namesInPlaceForm(name)) name.remove_suffix(1);
  const Value* other = passedValue(call, "other");
  const bool dividesByTensor = other != nullptr && other->tensorType() != nullptr;
  if (name == "div" && (dividesByTensor || call.argument("rounding_mode") != nullptr))
    return Role::Delicate;
  if (name == "mul" && other == call.self()) return Role::Delicate;
  return roleByName(name);
}

}  // namespace pt2opt::precision
