#include "ir/ops/op_info.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "support/text.h"

namespace pt2opt {
namespace {

/// Operators are without overloads, and in `aten` unless they have a namespace. A `*` at the end
/// stands for any ending, and `*.` for any namespace.
template <class Fact>
struct TableRow {
  Fact fact;
  std::string_view operators;
};

using enum Trait;

constexpr auto kTraits = std::to_array<TableRow<Trait>>({
    {View,
     "_autocast_* _conj _fw_primal _indices _make_dual _neg_view _nested_get_values "
     "_nested_view_from_buffer _nested_view_from_jagged _reshape_alias _sparse_broadcast_to "
     "_unpack_dual _values adjoint alias as_strided broadcast_to ccol_indices chunk coalesce "
     "col_indices conj contiguous crow_indices detach diagonal dsplit expand expand_as flatten "
     "hsplit imag indices lift_fresh linalg_diagonal mH mT matrix_H moveaxis movedim narrow "
     "numpy_T "
     "permute pin_memory positive ravel real reshape reshape_as resolve_conj resolve_neg "
     "row_indices select slice slice_inverse split split_with_sizes squeeze swapaxes swapdims t "
     "tensor_split to transpose unbind unflatten unfold unsqueeze values view view_as "
     "view_as_complex view_as_real vsplit"},
    {AliasesUndeclared,
     "_unsafe_view unsafe_split unsafe_split_with_sizes unsafe_chunk atleast_1d atleast_2d "
     "atleast_3d broadcast_tensors data lift"},
    {MayAliasUndeclared,
     "type_as einsum meshgrid sum_to_size cartesian_prod conj_physical to_dense diff dequantize "
     "histogramdd _to_cpu _reshape_from_tensor flatten_dense_tensors unflatten_dense_tensors "
     "_cast_*"},
    {AliasesSecondArgument, "einsum histogramdd"},
    {MayCopy,
     "reshape reshape_as flatten ravel contiguous to resolve_conj resolve_neg pin_memory "
     "coalesce _autocast_*"},
    {SetsStorage, "set set_"},
    {SeesStorage,
     "as_strided* storage_offset sym_storage_offset _nested_tensor_storage_offsets resize* "
     "_reshape_alias _reshape_alias_copy set set_ is_set_to slice_inverse"},
    {ResizesUndeclared, "_resize_output _resize_output_"},
    {UpdatesStatistics,
     "batch_norm native_batch_norm _native_batch_norm_legit _batch_norm_impl_index "
     "_batch_norm_with_update batch_norm_update_stats batch_norm_gather_stats "
     "batch_norm_gather_stats_with_counts cudnn_batch_norm miopen_batch_norm instance_norm"},
    {GivesLazy, "_neg_view _efficientzerotensor"},
    {DependsOnMachine,
     "_convert_weight_to_* fbgemm_pack_* mkldnn_reorder_* _use_* _wrapped_linear_prepack "
     "_nnpack_available is_vulkan_available _dyn_quant_pack_4bit_weight _cslt_compress "
     "_cslt_sparse_mm_search _to_sparse_semi_structured _sparse_semi_structured_tile to_mkldnn "
     "_fused_sdp_choice cudnn_is_acceptable"},
    {Identity, "alias detach lift_fresh"},
    {Permutes, "permute transpose swapaxes swapdims t numpy_T mT"},
    {Regroups, "view _unsafe_view view_as squeeze unsqueeze unflatten"},
    {Reshapes, "reshape reshape_as flatten"},
    {ChangesUnitDimensions, "squeeze unsqueeze"},
    {MayTakeAll, "slice narrow expand expand_as broadcast_to"},
    {Splits, "split chunk"},
    {RankFromSizes,
     "squeeze cov corrcoef addmv linalg_lstsq linalg_solve linalg_solve_ex _linalg_solve_ex"},
    {TakesSizes, "view _unsafe_view reshape expand new_empty new_zeros new_ones new_full"},
    {FitsBatch, "view _unsafe_view unsqueeze expand clone dim_order_ops.*"},
    {ViewCopy,
     "view_copy squeeze_copy unsqueeze_copy permute_copy transpose_copy t_copy expand_copy "
     "slice_copy alias_copy detach_copy lift_fresh_copy"},
    {Converts, "to type_as contiguous"},
    {Copies, "clone _to_copy to"},
    {CopiesInDimOrder, "dim_order_ops.*"},
    {Casts, "to _to_copy type_as dim_order_ops._to_dim_order_copy"},
    {TakesTemplate,
     "zeros_like ones_like full_like empty_like new_zeros new_ones new_full new_empty "
     "new_empty_strided"},
    {LaysOutLikeSelf,
     "zeros_like ones_like full_like empty_like rand_like randn_like randint_like"},
    {TakesStrides, "empty_strided empty_permuted new_empty_strided"},
    {LeavesUninitialized,
     "empty empty_* new_empty new_empty_strided _empty_* dim_order_ops._empty_dim_order "
     "prims.empty*"},
    {OneFormula,
     "alias detach lift_fresh clone contiguous to _to_copy type_as copy t transpose permute "
     "swapaxes swapdims movedim mT numpy_T unsqueeze view _unsafe_view reshape flatten unflatten"
     " view_as reshape_as expand expand_as broadcast_to select unbind split_with_sizes "
     "view_as_real view_as_complex cat stack repeat flip roll tril triu pad constant_pad_nd "
     "dim_order_ops.* arange scalar_tensor empty zeros ones full rand randn new_empty new_zeros "
     "new_ones new_full empty_like zeros_like ones_like full_like rand_like randn_like fill mm "
     "addmm bmm baddbmm matmul linear embedding conv1d conv2d conv3d convolution "
     "adaptive_avg_pool2d _adaptive_avg_pool2d layer_norm native_layer_norm rms_norm group_norm "
     "batch_norm softmax _softmax _safe_softmax log_softmax _log_softmax "
     "scaled_dot_product_attention dropout gelu silu hardswish masked_fill where __and__ __or__ "
     "sum mean var_mean amax amin argmax argmin any all cumsum index index_select gather index_put "
     "index_copy scatter nonzero sym_size sym_numel item _local_scalar_dense conv_transpose1d "
     "conv_transpose2d conv_transpose3d instance_norm native_group_norm native_batch_norm "
     "_native_batch_norm_legit* prelu _prelu_kernel glu log_sigmoid im2col col2im "
     "grid_sampler grid_sampler_2d grid_sampler_3d affine_grid_generator upsample_* _upsample_* "
     "pixel_shuffle pixel_unshuffle channel_shuffle reflection_pad* replication_pad* "
     "adaptive_avg_pool1d adaptive_avg_pool3d _adaptive_avg_pool3d adaptive_max_pool* max_unpool* "
     "lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell bilinear einsum "
     "tensordot outer cdist _cdist_forward cosine_similarity pairwise_distance linalg_vector_norm "
     "norm std var std_mean prod max min aminmax logsumexp cumprod logcumsumexp cummax cummin sort "
     "argsort topk tile scatter_add scatter_reduce index_add take_along_dim linalg_cross _int_mm "
     "mkldnn._linear_pointwise mkldnn._convolution_pointwise"},
    {AlwaysRowMajor,
     "mm addmm bmm linear embedding layer_norm native_layer_norm softmax _softmax _int_mm "
     "mkldnn._linear_pointwise"},
    {KeepsRowMajor,
     "baddbmm cat stack repeat constant_pad_nd sum mean cumsum gather index_select conv1d conv2d"
     " conv3d convolution batch_norm _native_batch_norm_legit_no_training max_pool2d "
     "max_pool2d_with_indices avg_pool2d adaptive_avg_pool2d gelu silu hardswish where "
     "masked_fill"},
    {OwnLayout,
     "linalg_* _linalg_* fft_* _fft_* scaled_dot_product_attention _scaled_dot_product_* "
     "_flash_attention_* _efficient_attention_* _cudnn_attention_* _native_multi_head_attention "
     "_triton_*"},
    {IrregularPointwise, "log_sigmoid*"},
    {IgnoresStrides, "mm addmm bmm baddbmm matmul linear mv addmv embedding index_select"},
    {KeepsChannelsLast,
     "batch_norm _native_batch_norm_legit_no_training max_pool2d max_pool2d_with_indices "
     "avg_pool2d adaptive_avg_pool2d _adaptive_avg_pool2d upsample_nearest2d upsample_bilinear2d "
     "cat pad constant_pad_nd mean dropout relu6 hardtanh hardswish hardsigmoid silu gelu mish "
     "leaky_relu elu prelu"},
    {FixedDType, "float_power _cast_*"},
    {BatchNorm,
     "batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training"
     " _batch_norm_no_update cudnn_batch_norm"},
    {PerChannelVectors,
     "batch_norm* _batch_norm_* native_batch_norm* _native_batch_norm_* quantized_batch_norm"},
    {Dropout, "dropout feature_dropout alpha_dropout feature_alpha_dropout"},
    {DropoutInPlace, "dropout_ feature_dropout_ alpha_dropout_ feature_alpha_dropout_"},
    {Activation,
     "relu relu6 hardtanh leaky_relu elu gelu silu mish sigmoid tanh hardswish hardsigmoid"},
    {Compares,
     "eq ne lt le gt ge not_equal less less_equal greater greater_equal isin searchsorted "
     "bucketize"},
    {Commutes,
     "add mul multiply maximum minimum fmax fmin eq ne not_equal logical_and logical_or "
     "logical_xor bitwise_and bitwise_or bitwise_xor __and__ __or__ __xor__ hypot logaddexp "
     "logaddexp2 gcd lcm"},
    {HasPole,
     "div divide true_divide floor_divide reciprocal rsqrt log log2 log10 log1p logit xlogy atanh "
     "arctanh erfinv lgamma digamma polygamma logdet pow special_ndtri"},
    {Quantizes, "*.quantize*"},
    {Dequantizes, "*.dequantize*"},
    {ChoosesQParams, "*.choose_qparams*"},
    {TakesNumbers,
     "add add_ sub sub_ subtract subtract_ mul mul_ multiply multiply_ div div_ divide divide_ "
     "true_divide true_divide_ floor_divide floor_divide_ to _to_copy copy copy_ _conj prims.*"},
    {ChecksType, "_assert_tensor_metadata"},
    {SumsProducts,
     "linear matmul mm addmm bmm baddbmm einsum conv1d conv2d conv3d conv_transpose1d "
     "conv_transpose2d convolution scaled_dot_product_attention "
     "_scaled_dot_product_flash_attention_for_cpu"},
    {LooksUpRows, "embedding"},
    {Promotes,
     "add sub rsub mul div neg abs maximum minimum addcmul lerp clamp clamp_min clamp_max relu "
     "relu6 hardtanh leaky_relu prelu elu gelu silu mish glu sigmoid tanh erf hardswish "
     "hardsigmoid softplus eq ne lt le gt ge isinf isnan argmax argmin amax amin "
     // Kernels that keep their sums in float32.
     "softmax _softmax _safe_softmax avg_pool2d adaptive_avg_pool2d _adaptive_avg_pool2d "
     "upsample_bilinear2d"},
    {Normalizes,
     "layer_norm native_layer_norm rms_norm group_norm native_group_norm batch_norm "
     "_native_batch_norm_legit_no_training"},
    {MovesElements,
     "clone _to_copy to type_as reshape flatten contiguous copy lift_fresh_copy detach cat concat "
     "stack repeat flip roll tril triu pad constant_pad_nd index index_select gather where "
     "masked_fill slice_scatter select_scatter pixel_shuffle max_pool2d max_pool2d_with_indices "
     "upsample_nearest2d zeros_like ones_like full_like new_zeros new_ones new_full"},
    {NeedsFloat32,
     "sum mean var var_mean std std_mean cumsum prod cumprod norm linalg_vector_norm logsumexp "
     "log_softmax _log_softmax pow square sqrt rsqrt reciprocal exp expm1 log log1p log2 log10"},
    {Periodic, "sin cos tan polar"},
    {ReadsOnlyType, "sym_size sym_numel sym_stride _assert_tensor_metadata"},
    {OnlyOnCpu,
     "_scaled_dot_product_flash_attention_for_cpu* mkldnn_* _mkldnn_* to_mkldnn fbgemm_* "
     "_nnpack_spatial_convolution _weight_int4pack_mm_for_cpu _convert_weight_to_int4pack_for_cpu "
     "_dyn_quant_* mkldnn.*"},
    {OnlyOnCuda,
     "_scaled_dot_product_flash_attention _scaled_dot_product_efficient_attention "
     "_scaled_dot_product_cudnn_attention _flash_attention_* _efficient_attention_* cudnn_a* "
     "cudnn_batch_norm* cudnn_convolution* cudnn_grid_sampler* _cudnn_* miopen_* _thnn_fused_* "
     "_fused_dropout _cslt_* _sparse_semi_structured_* _triton_* _weight_int4pack_mm "
     "_convert_weight_to_int4pack _mixed_dtypes_linear _conv_depthwise2d conv_depthwise3d "
     "batch_norm_elemt batch_norm_stats batch_norm_gather_stats* record_stream"},
    {OnlyOnMps, "_mps_* mps_* _lstm_mps _scaled_dot_product_attention_math_for_mps"},
});
static_assert(kTraits.size() == kTraitCount);

constexpr auto kFlopFormulas = std::to_array<TableRow<FlopFormula>>({
    {FlopFormula::Product,
     "mm bmm matmul linalg_matmul linear _int_mm _scaled_mm _weight_int8pack_mm "
     "_weight_int4pack_mm _weight_int4pack_mm_for_cpu mkldnn._linear_pointwise"},
    {FlopFormula::AddedProduct, "addmm addmm_ baddbmm baddbmm_ _addmm_activation"},
    {FlopFormula::Inner, "inner"},
    {FlopFormula::TensorDot, "tensordot"},
    {FlopFormula::Einsum, "einsum"},
    {FlopFormula::Distances, "cdist"},
    {FlopFormula::Convolution,
     "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution "
     "_convolution _convolution_mode convolution_overrideable cudnn_convolution "
     "cudnn_convolution_transpose mkldnn_convolution _slow_conv2d_forward "
     "mkldnn._convolution_pointwise"},
    {FlopFormula::ConvolutionBackward, "convolution_backward"},
    {FlopFormula::Attention,
     "scaled_dot_product_attention _scaled_dot_product_attention_math "
     "_scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_for_cpu "
     "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention "
     "_scaled_dot_product_attention_math_for_mps higher_order.flex_attention"},
    {FlopFormula::RecurrentLayers, "lstm gru rnn_tanh rnn_relu"},
    {FlopFormula::RecurrentCell, "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell"},
    {FlopFormula::RecurrentLayer, "mkldnn_rnn_layer"},
});

constexpr auto kGeneralForms = std::to_array<TableRow<std::string_view>>({
    {"aten.scaled_dot_product_attention.default",
     "_scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_for_cpu "
     "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention "
     "_scaled_dot_product_attention_math_for_mps"},
    {"aten.batch_norm.default", "cudnn_batch_norm miopen_batch_norm"},
    {"aten.convolution.default",
     "cudnn_convolution cudnn_convolution_transpose miopen_convolution "
     "miopen_convolution_transpose mkldnn_convolution _mps_convolution _mps_convolution_transpose"},
});

constexpr std::string_view kAten = "aten.";

/// Whether `entry`, a word of a table, stands for `family`.
bool covers(std::string_view entry, std::string_view family) {
  if (entry.starts_with("*.")) {
    entry.remove_prefix(1);
    family.remove_prefix(std::min(family.find('.'), family.size()));
  } else if (!contains(entry, ".")) {
    if (!family.starts_with(kAten)) return false;
    family.remove_prefix(kAten.size());
  }
  return entry.ends_with('*') ? family.starts_with(entry.substr(0, entry.size() - 1))
                              : family == entry;
}

template <class Fact>
bool lists(const TableRow<Fact>& row, std::string_view family) {
  return std::ranges::any_of(split(row.operators, ' '),
                             [&](std::string_view entry) { return covers(entry, family); });
}

/// Whether a form of an operator, such as `add_` or `view_copy`, has this trait if the operator
/// has.
bool isInherited(Trait trait, const OpInfo& form) {
  const bool isOfSizes = trait == OneFormula || trait == RankFromSizes;
  if (namesInPlaceForm(form.family)) {
    return isOfSizes || trait == Compares || trait == Commutes || trait == KeepsChannelsLast ||
           trait == HasPole || trait == Activation ||
           (trait >= SumsProducts && trait <= ReadsOnlyType);
  }
  return form.family.ends_with("_copy") &&
         (isOfSizes || (form.has(ViewCopy) && trait >= Identity && trait <= FitsBatch));
}

void lookUpInTables(OpInfo& info) {
  const std::string_view stem = std::string_view(info.family).substr(0, info.family.rfind('_'));
  for (const auto& row : kTraits)
    info.traits[static_cast<size_t>(row.fact)] = lists(row, info.family);
  for (const auto& row : kTraits) {
    if (isInherited(row.fact, info) && lists(row, stem))
      info.traits.set(static_cast<size_t>(row.fact));
  }
  for (const auto& row : kFlopFormulas) {
    if (lists(row, info.family)) info.flops = row.fact;
  }
  for (const auto& row : kGeneralForms) {
    if (info.op.ends_with(".default") && lists(row, info.family)) info.generalForm = row.fact;
  }
}

OpInfo infoOn(std::string_view target) {
  // What each dialect puts before an operator's name.
  constexpr std::array<std::string_view, 3> kPrefixes = {
      "torch.ops.", "executorch.exir.dialects.edge.ops.", "executorch.exir.dialects.backend.ops."};
  const auto* prefix = std::ranges::find_if(
      kPrefixes, [&](std::string_view known) { return target.starts_with(known); });
  OpInfo info{.target = std::string(target), .isOperator = prefix != kPrefixes.end()};
  info.op = info.family = target.substr(info.isOperator ? prefix->size() : 0);
  if (!info.isOperator) return info;

  info.family = info.op.substr(0, info.op.find('.', info.op.find('.') + 1));
  lookUpInTables(info);
  const std::string& name = info.atenName =
      info.family.starts_with(kAten) ? info.family.substr(kAten.size()) : "";
  info.viewName = info.has(ViewCopy) ? name.substr(0, name.rfind('_')) : name;
  info.nameOutOfPlace = name.substr(0, name.size() - (namesInPlaceForm(name) ? 1 : 0));
  return info;
}

}  // namespace

const OpInfo& OpInfo::of(std::string_view target) {
  static std::mutex mutex;
  static std::map<std::string, OpInfo, std::less<>> known;
  const std::scoped_lock lock(mutex);
  const auto found = known.find(target);
  return (found != known.end() ? found : known.emplace(target, infoOn(target)).first)->second;
}

const OpInfo& OpInfo::none() {
  static const OpInfo kNone;
  return kNone;
}

bool namesInPlaceForm(std::string_view family) {
  return family.ends_with('_') && !family.ends_with("__");
}

std::vector<std::string> operatorsWithTraits() {
  std::vector<std::string> entries;
  for (const auto& row : kTraits) {
    for (const std::string_view entry : split(row.operators, ' '))
      entries.push_back(std::string(contains(entry, ".") ? "" : kAten).append(entry));
  }
  return entries;
}

}  // namespace pt2opt
