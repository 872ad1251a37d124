#include "edit/input_edit.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ir/symbolic/algebra.h"
#include "ir/symbolic/symbols.h"
#include "run/inputs.h"
#include "run/instance.h"
#include "run/signature.h"
#include "run/taps.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// A datum without values stands for a tensor on the meta device.
Leaf toLeaf(const Datum& datum, const Value& input, const SymbolValues& example) {
  const TensorType* type = input.tensorType();
  if (type == nullptr) return datum.asLiteral();
  Tensor tensor = datum.asTensor();
  if (!tensor.hasValues()) {
    Dims sizes;
    for (const SymInt& size : type->sizes) sizes.push_back(evaluate(size, example).value_or(2));
    tensor = {type->dtype, {sizes, recordedStrides(sizes, *type)}};
  }
  tensor.device = type->device;
  tensor.requiresGrad = type->requiresGrad;
  return tensor;
}

std::vector<Leaf> toLeaves(const std::vector<Datum>& data, const Program& program) {
  const SymbolValues example = exampleSymbols(program);
  std::vector<Leaf> leaves;
  for (const Value* input : program.inputsOfKind(InputKind::User))
    leaves.push_back(toLeaf(data[leaves.size()], *input, example));
  return leaves;
}

/// Erases the ranges that mention a symbol which no type has any more. A range is that of a symbol,
/// or of an expression such as "2*s0".
void eraseIdleRanges(Edits edits) {
  // PyTorch would load the symbols of these types too, though no value has them.
  edits.dropSpareTypes();
  std::set<std::string> live;
  edits.forEachType([&](const Type& type) {
    forEachExpr(type, [&](const SymExpr& expr) {
      live.insert(expr.parsed().symbols.begin(), expr.parsed().symbols.end());
    });
  });
  std::erase_if(edits.program().ranges, [&](const auto& range) {
    return !std::ranges::all_of(parseExpr(range.first).symbols,
                                [&](const std::string& symbol) { return live.contains(symbol); });
  });
}

}  // namespace

InputEdit::InputEdit(Rewriter& rewriter)
    : rewriter_(rewriter),
      program_(rewriter.program()),
      guards_(program_),
      saved_(program_.sampleInputs) {
  const std::vector<Value*> inputs = program_.inputsOfKind(InputKind::User);
  for (const Value* input : inputs)
    oldInputs_.emplace_back(input->name(), isNone(std::get_if<Literal>(&input->type())));
  if (!saved_) return;
  saved_->check();
  try {
    for (size_t i = 0; Datum& sample : readSampleInputs(program_))
      samples_.emplace(inputs[i++]->name(), std::move(sample));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
  }
}

void InputEdit::renewConditions(const SymbolValues& fixed) {
  eraseIdleRanges(rewriter_.edits());
  const Guards::Rewritten guards = guards_.rewrittenFor(program_, fixed);
  rewriter_.signature().setGuards(guards.kept);
  if (!guards.lost.empty()) {
    rewriter_.report().warn(
        fmt::format("dropped {} that cannot be said of the new inputs, such as `{}`; keep to "
                    "sizes that the original takes",
                    counted(guards.lost.size(), "guard"), guards.lost.front()));
  }
  if (!guards.undecided.empty() && !fixed.empty()) {
    rewriter_.report().warn(
        fmt::format("cannot tell whether the guard `{}` holds, so PyTorch will check it on "
                    "each call",
                    guards.undecided.front()));
  }
}

void InputEdit::refitSamples(bool nestsAsBefore) {
  StoragePtr samples;
  try {
    if (saved_) samples = refitted(nestsAsBefore);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
    rewriter_.report().warn(fmt::format(
        "dropped the sample inputs, without which PyTorch checks no guards: {}", error.what()));
  }
  rewriter_.signature().setSampleInputs(std::move(samples));
}

void InputEdit::changeSample(const Value& input, FunctionRef<Datum(const Datum&)> change) {
  const auto sample = samples_.find(input.name());
  if (sample != samples_.end()) sample->second = change(sample->second);
}

std::vector<Datum> InputEdit::oldSamples() const {
  std::vector<Datum> samples;
  for (const Value* input : program_.inputsOfKind(InputKind::User)) {
    if (!samples_.empty()) samples.push_back(samples_.at(input->name()));
  }
  return samples;
}

StoragePtr InputEdit::refitted(bool nestsAsBefore) const {
  const std::vector<Value*> inputs = program_.inputsOfKind(InputKind::User);
  Backend& backend = rewriter_.backend();
  const std::vector<Datum> data =
      generateInputs(program_, backend, exampleSymbols(program_), oldSamples());
  const std::vector<Leaf> leaves = toLeaves(inDTypesOf(program_, data, backend), program_);
  if (!nestsAsBefore) return savePositional(leaves);

  const std::vector<SavedLeaf> saved = readSavedLeaves(*saved_);
  // A dataclass is saved with the fields that are None, which are no inputs.
  const bool hasSpareNones = saved.size() > oldInputs_.size();
  std::vector<std::pair<std::string, bool>> old = oldInputs_;
  std::erase_if(old, [&](const auto& input) { return hasSpareNones && input.second; });
  auto next = old.begin();
  std::vector<std::optional<Leaf>> inOldPlaces;
  for (const SavedLeaf& leaf : saved) {
    if (hasSpareNones && isNone(std::get_if<Literal>(&leaf.value))) {
      inOldPlaces.emplace_back(leaf.value);
    } else if (next != old.end()) {
      const auto input = std::ranges::find(inputs, (next++)->first, &Value::name);
      inOldPlaces.push_back(input != inputs.end() ? std::optional(leaves[input - inputs.begin()])
                                                  : std::nullopt);
    }
  }
  if (next != old.end()) throw inputError("they are fewer than the inputs");
  return withLeaves(*saved_, inOldPlaces);
}

std::vector<Datum> InputEdit::samplesAt(const std::vector<Tap>& taps) {
  Backend& backend = rewriter_.backend();
  Taps tapped(program_, taps, backend);
  if (!saved_) return tapped.take();
  struct PastLastTap : std::exception {};
  Interpreter::Hooks hooks = tapped.hooks();
  hooks.beforeCall = [&, tap = std::move(hooks.beforeCall)](const Node& call) {
    tap(call);
    if (tapped.isDone()) throw PastLastTap();
  };
  hooks.onUnknown = [&](const Node& /*call*/, const std::string& cause) {
    if (obstacle_.empty()) obstacle_ = cause;
  };
  hooks.mayRoundDifferently = true;
  Instance instance(program_, backend, std::move(hooks));
  instance.readInPlace(
      [&](const Value& input) { return !rewriter_.analysis().facts(input).isWritten; });
  try {
    const std::vector<Datum> samples =
        samples_.empty() ? generateInputs(program_, backend, exampleSymbols(program_), {})
                         : oldSamples();
    backend.seed(0);
    instance.call(samples);
  } catch (const PastLastTap&) {
    return tapped.take();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
    obstacle_ = error.what();
  }
  return tapped.take();
}

void InputEdit::setSamples(std::vector<Datum> data) {
  if (!saved_) return;
  std::vector<Datum> madeUp;
  for (size_t i = 0; const Value* input : program_.inputsOfKind(InputKind::User)) {
    Datum& datum = data[i++];
    const bool isOnMeta = input->tensorType() != nullptr && input->tensorType()->device.isMeta();
    if (datum.tensor() == nullptr || datum.tensor()->hasValues() || isOnMeta) continue;
    if (madeUp.empty()) {
      madeUp = generateInputs(program_, rewriter_.backend(), exampleSymbols(program_), {});
      rewriter_.report().warn(fmt::format("made up the sample for '{}', which cannot be traced: {}",
                                          input->name(), obstacle_));
    }
    datum = madeUp[i - 1];
  }
  rewriter_.signature().setSampleInputs(savePositional(toLeaves(data, program_)));
}

}  // namespace pt2opt
