#include "analysis/views.h"

#include <algorithm>
#include <numeric>

#include "support/text.h"

namespace pt2opt {
namespace {

constexpr std::string_view kCopySuffix = "_copy";

std::string_view viewName(const Node& node) {
  const std::string_view name = atenName(node);
  return isViewCopy(node) ? name.substr(0, name.size() - kCopySuffix.size()) : name;
}

const int64_t* integerAt(const Node& node, size_t index) {
  return index < node.arguments().size() ? node.arguments()[index].argument.literal<int64_t>()
                                         : nullptr;
}

bool isStatic(const Value& value) {
  return std::ranges::none_of(value.tensorType()->sizes,
                              [](const SymInt& size) { return size.expr != nullptr; });
}

/// `squeeze` of a dynamic size does something else whenever that size is 1.
bool squeezesStatically(const Node& node) {
  if (node.self() == nullptr || isStatic(*node.self())) return node.self() != nullptr;
  const std::vector<SymInt>& sizes = node.self()->tensorType()->sizes;
  if (node.arguments().size() < 2) return false;
  const Dims dims = integerAt(node, 1) != nullptr
                        ? Dims{*integerAt(node, 1)}
                        : node.arguments()[1].argument.integers().value_or(Dims{INT64_MAX});
  return std::ranges::all_of(dims, [&](int64_t dim) {
    return dim >= -std::ssize(sizes) && dim < std::ssize(sizes) &&
           !sizes[dim < 0 ? dim + std::ssize(sizes) : dim].expr;
  });
}

bool isIntegerIdentity(const Node& node, const Value& subject) {
  const std::string_view name = atenName(node);
  const int64_t* number = integerAt(node, 1);
  if (number == nullptr || numberKind(subject.tensorType()->dtype) != NumberKind::Integer)
    return false;
  return (isOneOf(name, {"add", "sub"}) && *number == 0) || (name == "mul" && *number == 1);
}

}  // namespace

bool isViewCopy(const Node& node) {
  return isOneOf(atenName(node), {"view_copy", "squeeze_copy", "unsqueeze_copy", "permute_copy",
                                  "transpose_copy", "t_copy", "expand_copy", "slice_copy",
                                  "alias_copy", "detach_copy", "lift_fresh_copy"});
}

std::optional<Dims> permutationOf(const Node& node) {
  const std::string_view name = viewName(node);
  if (!isOneOf(name, {"permute", "transpose", "swapaxes", "swapdims", "t", "numpy_T", "mT"}) ||
      node.quantization) {
    return std::nullopt;
  }
  const auto isTensor = [](const Value* value) {
    return value != nullptr && value->tensorType() != nullptr;
  };
  if (!isTensor(node.self()) || !isTensor(node.result())) return std::nullopt;
  const int64_t rank = std::ssize(node.self()->tensorType()->sizes);
  Dims identity(rank);
  std::iota(identity.begin(), identity.end(), 0);
  const auto wrapped = [&](int64_t dim) { return dim < 0 ? dim + rank : dim; };
  Dims order = identity;
  if (name == "t" || name == "numpy_T") {
    std::ranges::reverse(order);
  } else if (name == "permute") {
    order = node.arguments().back().argument.integers().value_or(Dims{rank});
    std::ranges::transform(order, order.begin(), wrapped);
  } else if (name == "mT" || (integerAt(node, 1) != nullptr && integerAt(node, 2) != nullptr)) {
    const int64_t a = wrapped(name == "mT" ? -2 : *integerAt(node, 1));
    const int64_t b = wrapped(name == "mT" ? -1 : *integerAt(node, 2));
    if (std::min(a, b) < 0 || std::max(a, b) >= rank) return std::nullopt;
    std::swap(order[a], order[b]);
  } else {
    return std::nullopt;
  }
  const bool keepsRank = std::ssize(node.result()->tensorType()->sizes) == rank;
  return keepsRank && std::ranges::is_permutation(order, identity) ? std::optional(order)
                                                                   : std::nullopt;
}

bool isReshaping(const Node& node, const Analysis& analysis) {
  const std::string_view name = viewName(node);
  if (name == "view") return node.argument("size") != nullptr;
  if (name == "squeeze") return squeezesStatically(node);
  return isOneOf(name, {"_unsafe_view", "unsqueeze", "unflatten"}) ||
         (isOneOf(name, {"reshape", "flatten"}) && analysis.effects(node).isView());
}

Idleness idlenessOf(const Node& node, const Value& subject, const Analysis& analysis) {
  const std::string_view name = viewName(node);
  const Effects& effects = analysis.effects(node);
  if (effects.isRandom) return Idleness::Busy;
  if (name == "detach" || name == "detach_") {
    const AliasFacts& facts = analysis.facts(subject);
    // With gradients on, autograd rejects some writes of what it tracks, and hangs on to the rest.
    const bool wouldShow =
        analysis.mayBeTracked(subject) && (analysis.hasWrites() || facts.isReturned);
    if (facts.requiresGrad || wouldShow) return Idleness::Busy;
    if (name == "detach_") return Idleness::Alias;
  }
  if (name.ends_with("dropout_") || (name.ends_with("dropout") && effects.isView()))
    return Idleness::Alias;
  if (isOneOf(name, {"to", "type_as", "contiguous"}) && effects.isView()) return Idleness::Alias;

  const std::optional<Dims> order = permutationOf(node);
  const bool keepsElements =
      (order && std::ranges::is_sorted(*order)) || isReshaping(node, analysis) ||
      isOneOf(name, {"alias", "detach", "lift_fresh", "reshape", "flatten", "view_as", "reshape_as",
                     "expand", "expand_as", "broadcast_to", "slice", "narrow"});
  if (keepsElements && !isViewCopy(node)) return Idleness::Alias;

  // Whatever the real strides are, a copy without a format has them too, if they are dense.
  const Argument* format = node.argument("memory_format");
  const bool preserves = format == nullptr || format->literal<None>() != nullptr ||
                         (format->literal<MemoryFormat>() != nullptr &&
                          *format->literal<MemoryFormat>() == MemoryFormat::Preserve);
  const bool isPlainCopy =
      isOneOf(name, {"clone", "_to_copy", "to"}) || isIntegerIdentity(node, subject);
  if (isPlainCopy && preserves) return Idleness::Copy;
  const bool isCopy =
      isPlainCopy || keepsElements || name == "cat" || node.family().starts_with("dim_order_ops.");
  return isCopy && analysis.hasTrueStrides(subject) ? Idleness::Copy : Idleness::Busy;
}

bool passesTypeCheck(const Node& check) {
  const TensorType* type = check.self()->tensorType();
  return type != nullptr && std::ranges::all_of(check.arguments(), [&](const NamedArgument& named) {
           const Argument& argument = named.argument;
           if (argument.value() == check.self() || argument.literal<None>() != nullptr) return true;
           if (const auto* dtype = argument.literal<DType>()) return *dtype == type->dtype;
           if (const auto* device = argument.literal<Device>())
             return device->type == type->device.type;
           if (const auto* layout = argument.literal<Layout>()) return *layout == type->layout;
           const std::optional<Geometry> geometry = type->geometry();
           return geometry && argument.integers() ==
                                  (named.name == "size" ? geometry->sizes : geometry->strides);
         });
}

}  // namespace pt2opt
