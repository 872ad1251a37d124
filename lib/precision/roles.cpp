#include "precision/roles.h"

#include <algorithm>
#include <unordered_map>

#include "ir/higher_order.h"
#include "ir/named_arguments.h"
#include "ir/traits.h"
#include "support/text.h"

namespace pt2opt::precision {
namespace {

constexpr std::string_view kNorms =
    "layer_norm native_layer_norm rms_norm group_norm native_group_norm batch_norm "
    "_native_batch_norm_legit_no_training";
constexpr std::string_view kMoves =
    "clone _to_copy to type_as reshape flatten contiguous copy lift_fresh_copy detach cat concat "
    "stack repeat flip roll tril triu pad constant_pad_nd index index_select gather where "
    "masked_fill slice_scatter select_scatter pixel_shuffle max_pool2d max_pool2d_with_indices "
    "upsample_nearest2d zeros_like ones_like full_like new_zeros new_ones new_full";

/// An in-place form has the role of its operator. Products, lookups and followers need a CPU kernel
/// for both dtypes.
constexpr auto kRoles = std::to_array<std::pair<Role, std::string_view>>({
    {Role::Product,
     "linear matmul mm addmm bmm baddbmm einsum conv1d conv2d conv3d conv_transpose1d "
     "conv_transpose2d convolution scaled_dot_product_attention "
     "_scaled_dot_product_flash_attention_for_cpu"},
    {Role::Lookup, "embedding"},
    {Role::Follower,
     "add sub rsub mul div neg abs maximum minimum addcmul lerp clamp clamp_min clamp_max relu "
     "relu6 hardtanh leaky_relu prelu elu gelu silu mish glu sigmoid tanh erf hardswish "
     "hardsigmoid softplus eq ne lt le gt ge isinf isnan argmax argmin amax amin "
     // Kernels that keep their sums in float32.
     "softmax _softmax _safe_softmax avg_pool2d adaptive_avg_pool2d _adaptive_avg_pool2d "
     "upsample_bilinear2d"},
    {Role::Follower, kNorms},
    {Role::Follower, kMoves},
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

bool isAmong(const Node& call, std::string_view names) {
  return std::ranges::count(split(names, ' '), nameOutOfPlace(call)) > 0;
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
  const std::string_view name = nameOutOfPlace(call);
  const Value* other = passedValue(call, "other");
  const bool dividesByTensor = other != nullptr && other->tensorType() != nullptr;
  if (name == "div" && (dividesByTensor || call.argument("rounding_mode") != nullptr))
    return Role::Delicate;
  if (name == "mul" && other == call.self()) return Role::Delicate;
  return roleByName(name);
}

std::string_view nameOutOfPlace(const Node& call) {
  const std::string_view name = atenName(call);
  return name.substr(0, name.size() - (namesInPlaceForm(name) ? 1 : 0));
}

bool isNorm(const Node& call) { return isAmong(call, kNorms); }

bool onlyMoves(const Node& call) { return isAmong(call, kMoves); }

bool isAddend(const Node& product, std::string_view name) {
  return isOneOf(name, {"attn_mask", "bias"}) ||
         (name == "self" && isOneOf(nameOutOfPlace(product), {"addmm", "baddbmm"}));
}

bool staysWideInNarrowCall(const Node& call, std::string_view name) {
  return has(call, Trait::BatchNorm) && name != "input";
}

bool takesUnboundedNumbers(const Node& call) {
  return std::ranges::any_of(call.arguments(), [](const NamedArgument& named) {
    if (isOneOf(named.name, {"index", "indices", "size", "shape", "start", "end", "repeats", "pad",
                             "shifts", "diagonal", "output_size", "N", "HxW"}))
      return false;
    return std::ranges::any_of(valuesIn(named.argument), [](const Value* value) {
      const TensorType* type = value->tensorType();
      return type == nullptr || numberKind(type->dtype) == NumberKind::Integer;
    });
  });
}

void forEachFloat(const Node& call, FunctionRef<void(std::string_view, const Value&)> visit) {
  for (const NamedArgument& named : call.arguments()) {
    for (const Value* value : valuesIn(named.argument)) {
      if (isFloat32(*value)) visit(named.name, *value);
    }
  }
}

}  // namespace pt2opt::precision
