#include "run/decoding_steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <span>

#include "ir/tensor/relayout.h"
#include "run/signature.h"
#include "support/text.h"

namespace pt2opt {
namespace {

using Tokens = std::vector<int64_t>;

bool isIndexDType(DType dtype) { return dtype == DType::Int64 || dtype == DType::Int32; }

bool mayWriteState(const Program& program) {
  bool writes = std::ranges::any_of(program.outputSpecs, &OutputSpec::isMutation);
  forEachNode(program.graph(), [&](const Node& call) { writes |= call.family().ends_with('_'); });
  return writes;
}

bool isNamedPosition(const Value* input) {
  return std::ranges::any_of(split(input->name(), '_'), [](std::string_view word) {
    return isOneOf(word, {"pos", "position", "positions"});
  });
}

/// The rows of a vector or a matrix of integers or flags; none for anything else.
std::vector<Tokens> rowsIn(const Leaf& leaf) {
  const auto* tensor = std::get_if<Tensor>(&leaf);
  if (tensor == nullptr || !tensor->hasValues() || tensor->geometry.numel() == 0 ||
      !(isIndexDType(tensor->dtype) || tensor->dtype == DType::Bool) ||
      tensor->geometry.sizes.empty() || tensor->geometry.sizes.size() > 2)
    return {};
  const auto width = static_cast<size_t>(itemSize(tensor->dtype));
  std::vector<Tokens> rows;
  streamElements(*tensor, [&](std::string_view bytes) {
    for (size_t at = 0; at < bytes.size(); at += width) {
      if (rows.empty() || std::ssize(rows.back()) == tensor->geometry.sizes.back())
        rows.emplace_back();
      rows.back().push_back(width == 1   ? bytes[at]
                            : width == 4 ? loadNumber<int32_t>(&bytes[at])
                                         : loadNumber<int64_t>(&bytes[at]));
    }
  });
  return rows;
}

bool holdsTokens(const SavedLeaf& leaf) {
  const auto* tensor = std::get_if<Tensor>(&leaf.value);
  return tensor != nullptr && isIndexDType(tensor->dtype);
}

/// None unless each leaf is a vector of tokens. The tokens of one step are a matrix.
std::vector<Tokens> vectorsIn(const std::vector<SavedLeaf>& leaves) {
  std::vector<Tokens> rows;
  for (const SavedLeaf& leaf : leaves) {
    if (!leaf.keys.empty() || !holdsTokens(leaf) ||
        std::get<Tensor>(leaf.value).geometry.sizes.size() != 1)
      return {};
    std::ranges::move(rowsIn(leaf.value), std::back_inserter(rows));
  }
  return rows;
}

/// The sequences in a batch, without their padding; none if it holds anything else.
std::vector<Tokens> sequencesIn(const std::vector<SavedLeaf>& leaves, const Value& tokens,
                                const Value& position) {
  const auto named = [&](std::string_view name) -> const SavedLeaf* {
    const auto leaf = std::ranges::find_if(
        leaves, [&](const SavedLeaf& one) { return !one.keys.empty() && one.keys.back() == name; });
    return leaf != leaves.end() ? &*leaf : nullptr;
  };
  if (named(position.name()) != nullptr) return {};
  const SavedLeaf* ids = leaves.size() == 1 ? leaves.data() : named(tokens.name());
  if (ids == nullptr) ids = named("input_ids");
  if (ids == nullptr) return vectorsIn(leaves);
  if (!holdsTokens(*ids)) return {};
  std::vector<Tokens> rows = rowsIn(ids->value);
  const SavedLeaf* mask = named("attention_mask");
  if (mask == nullptr) return rows;
  const std::vector<Tokens> masks = rowsIn(mask->value);
  if (!std::ranges::equal(rows, masks, {}, &Tokens::size, &Tokens::size)) return {};
  std::vector<Tokens> unpadded(rows.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    for (size_t i = 0; i < rows[row].size(); ++i) {
      if (masks[row][i] != 0) unpadded[row].push_back(rows[row][i]);
    }
  }
  return unpadded;
}

Tensor integersFor(const Value& input, Dims sizes, const Tokens& numbers) {
  const std::vector<int32_t> narrow(numbers.begin(), numbers.end());
  const DType dtype = input.tensorType()->dtype;
  return Tensor::fromBytes(
      dtype, std::move(sizes),
      dtype == DType::Int32 ? bytesOfAll<int32_t>(narrow) : bytesOfAll<int64_t>(numbers));
}

class DecodingStep {
 public:
  static std::optional<DecodingStep> of(const Program& program) {
    std::vector<Value*> inputs = program.inputsOfKind(InputKind::User);
    std::erase_if(inputs, [](const Value* input) { return input->tensorType() == nullptr; });
    const auto holdsIndexes = [](const Value* input) {
      return isIndexDType(input->tensorType()->dtype) && input->rank() <= 2;
    };
    if (inputs.size() != 2 || !std::ranges::all_of(inputs, holdsIndexes)) return std::nullopt;
    if (isNamedPosition(inputs[0])) std::swap(inputs[0], inputs[1]);
    if (!isNamedPosition(inputs[1]) || inputs[0]->rank() != 2 || !mayWriteState(program))
      return std::nullopt;
    return DecodingStep(program, *inputs[0], *inputs[1]);
  }

  std::vector<Tokens> sequencesOf(const GivenBatch& batch) const {
    return sequencesIn(within(batch.label, batch.read), tokens_, position_);
  }

  /// How many sequences one call takes.
  size_t batchSize() const { return tokens_.sizes()[0].expr ? 1 : tokens_.sizes()[0].value; }

  /// As many tokens go into a call as it takes.
  void addSteps(std::span<const Tokens> rows, const std::string& label,
                std::vector<GivenBatch>& steps) const {
    const int64_t length = std::ssize(std::ranges::min(rows, {}, &Tokens::size));
    const SymInt& size = tokens_.sizes()[1];
    const Range range = size.expr ? acceptedRange(program_, toString(*size.expr))
                                  : Range{.min = size.value, .max = size.value};
    for (int64_t first = 0, count = 0; first < length; first += count) {
      count = std::min(length - first, range.max.value_or(length));
      if (count < std::max<int64_t>(range.min.value_or(1), 1)) return;
      std::vector<SavedLeaf> leaves = {{{tokens_.name()}, tokensAt(rows, first, count), true},
                                       {{position_.name()}, positionAt(first, count), true}};
      steps.push_back({fmt::format("{}, at position {}", label, first), [leaves] { return leaves; },
                       first > 0});
    }
  }

 private:
  DecodingStep(const Program& program, const Value& tokens, const Value& position)
      : program_(program), tokens_(tokens), position_(position) {}

  Tensor tokensAt(std::span<const Tokens> rows, int64_t first, int64_t count) const {
    Tokens part;
    for (const Tokens& row : rows)
      part.insert(part.end(), row.begin() + first, row.begin() + first + count);
    return integersFor(tokens_, {std::ssize(rows), count}, part);
  }

  /// That of each token, or of the first if there is room for one only.
  Tensor positionAt(int64_t first, int64_t count) const {
    Dims sizes;
    for (const SymInt& size : position_.sizes()) sizes.push_back(size.expr ? 1 : size.value);
    if (!sizes.empty() && position_.sizes().back().expr &&
        toString(position_.sizes().back()) != toString(tokens_.sizes()[0]))
      sizes.back() = count;
    Tokens positions(Geometry::contiguous(sizes).numel());
    const int64_t each = !sizes.empty() && sizes.back() == count ? count : 1;
    for (int64_t i = 0; i < std::ssize(positions); ++i) positions[i] = first + (i % each);
    return integersFor(position_, sizes, positions);
  }

  const Program& program_;
  const Value& tokens_;
  const Value& position_;
};

}  // namespace

std::vector<GivenBatch> inDecodingSteps(const Program& program,
                                        const std::vector<GivenBatch>& batches) {
  const std::optional<DecodingStep> step = DecodingStep::of(program);
  if (!step || step->batchSize() == 0) return batches;
  std::vector<GivenBatch> steps;
  for (const GivenBatch& batch : batches) {
    const std::vector<Tokens> rows = step->sequencesOf(batch);
    const size_t before = steps.size();
    for (size_t row = 0; row + step->batchSize() <= rows.size(); row += step->batchSize()) {
      step->addSteps(std::span(rows).subspan(row, step->batchSize()),
                     rows.size() == 1 ? batch.label : fmt::format("{}, row {}", batch.label, row),
                     steps);
    }
    if (steps.size() == before) steps.push_back(batch);
  }
  return steps;
}

}  // namespace pt2opt
