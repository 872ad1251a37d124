#include "calibrate/staged_runner.h"

#include <algorithm>

#include "calibrate/calibration.h"

namespace pt2opt {
namespace {

const Tensor* tensorIn(const StagedRunner::Frame& frame, const Value& value) {
  const auto entry = frame.values.find(&value);
  const Tensor* tensor = entry != frame.values.end() ? entry->second.tensor() : nullptr;
  return tensor != nullptr && tensor->hasValues() && !tensor->geometry.sizes.empty() ? tensor
                                                                                     : nullptr;
}

int64_t rowCountOf(const Tensor& tensor) {
  return tensor.geometry.numel() / std::max<int64_t>(tensor.geometry.sizes.back(), 1);
}

Datum asRows(const Tensor& tensor, Backend& backend) {
  return backend.apply("aten.reshape",
                       {tensor, Dims{rowCountOf(tensor), tensor.geometry.sizes.back()}});
}

}  // namespace

StagedRunner::StagedRunner(Rewriter& rewriter, const std::vector<Layer>& layers,
                           const std::vector<std::vector<Layer>>& groups)
    : rewriter_(rewriter),
      stages_(program_, rewriter.analysis(), groups),
      instance_(program_, backend_,
                {.onUnknown =
                     [this](const Node& call, const std::string& cause) {
                       if (!std::exchange(hasWarned_, true))
                         rewriter_.report().warn(cannotSeePast(call, cause));
                     },
                 .mayRoundDifferently = true,
                 .substitute =
                     [this](const Node& call, Interpreter::Lookup operands) {
                       return substituteFor(call, operands);
                     }}) {
  for (const Layer& layer : layers) layers_[layer.call()] = layer;
}

StagedRunner::Run StagedRunner::start(std::span<const Batch> batches) {
  Run run;
  for (const Batch& batch : batches) run.frames.push_back({&batch});
  return run;
}

StagedRunner::Run StagedRunner::copyOf(Run run) const {
  for (Frame& frame : run.frames) {
    std::vector<const Value*> written;
    std::vector<Datum> data;
    for (const auto& [value, datum] : frame.values) {
      if (!rewriter_.analysis().facts(*value).isWritten) continue;
      written.push_back(value);
      data.push_back(datum);
    }
    data = instance_.copiesOf(std::move(data));
    for (size_t i = 0; i < written.size(); ++i) frame.values[written[i]] = data[i];
  }
  return run;
}

void StagedRunner::advance(Run& run, Product product) {
  // 256 MiB of floats: 8,192 tokens at a width of 8,192.
  constexpr int64_t kMostElements = int64_t{1} << 26;
  int64_t elements = 0;
  runStage(run, product, [&](Frame& frame) {
    elements += inputElementsOf(frame, run.stage + 1);
    if (elements >= kMostElements) run.frames.resize(&frame - run.frames.data() + 1);
  });
}

void StagedRunner::finish(Run run, Product product,
                          FunctionRef<void(const std::vector<Datum>&)> take) {
  while (run.stage + 1 < stages_.all.size()) advance(run, product);
  runStage(run, product, [&](Frame& frame) {
    std::vector<Datum> results;
    for (size_t i = 0; i < program_.outputSpecs.size(); ++i) {
      if (!program_.outputSpecs[i].reachesCaller()) continue;
      results.push_back(toDatum(program_.graph().outputs()[i].argument,
                                [&](const Value& value) { return datumOf(value, frame); }));
    }
    frame.values.clear();
    take(results);
  });
}

std::optional<Datum> StagedRunner::rowsOf(std::span<const Frame> frames, const Value& value) {
  std::vector<Datum> parts;
  for (const Frame& frame : frames) {
    const Tensor* tensor = tensorIn(frame, stages_.canonical(value));
    if (tensor == nullptr) return std::nullopt;
    const int64_t columns = tensor->geometry.sizes.back();
    if (!parts.empty() && parts.back().asTensor().geometry.sizes[1] != columns) return std::nullopt;
    parts.push_back(asRows(*tensor, backend_));
  }
  if (parts.empty()) return std::nullopt;
  return parts.size() == 1 ? parts.front() : backend_.apply("aten.cat", {parts});
}

/// The layers that start the stage take the rows of many batches at once. One token at a time would
/// take ten times as long. Each product waits in its frame, in the place of the layer's result.
void StagedRunner::runStage(Run& run, Product product, FunctionRef<void(Frame&)> afterwards) {
  const Stages::Stage& stage = stages_.all[run.stage];
  product_ = &product;
  for (size_t first = 0, end = 0; first < run.frames.size(); first = end) {
    end = endOfChunk(run, first);
    const std::span chunk = std::span(run.frames).subspan(first, end - first);
    const Value* input = stage.layers.empty() ? nullptr : stage.layers.front().input();
    const std::optional<Datum> rows = input != nullptr ? rowsOf(chunk, *input) : std::nullopt;
    for (const Layer& layer : stage.layers) {
      const std::optional<Datum> all = rows ? product(layer, *rows) : std::nullopt;
      if (!all) continue;
      for (int64_t row = 0; Frame& frame : chunk) {
        const int64_t count = rowCountOf(*tensorIn(frame, stages_.canonical(*input)));
        const Datum own = backend_.apply("aten.slice.Tensor", {*all, 0, row, row + count});
        frame.values[&layer.result()] =
            chunk.size() == 1 ? own : backend_.apply("aten.clone", {own});
        row += count;
      }
    }
    for (size_t i = first; i < std::min(end, run.frames.size()); ++i) {
      // A random call then draws alike in every run.
      backend_.seed((i * stages_.all.size()) + run.stage);
      within(run.frames[i].batch->label, [&] { runSteps(stage, run.frames[i]); });
      afterwards(run.frames[i]);
    }
  }
  instance_.reset();
  ++run.stage;
}

int64_t StagedRunner::inputElementsOf(const Frame& frame, size_t stage) const {
  const Tensor* input =
      tensorIn(frame, stages_.canonical(*stages_.all[stage].layers.front().input()));
  return input != nullptr ? input->geometry.numel() : 0;
}

/// Enough rows to keep the cores busy, and few enough that the logits of a head fit into memory.
size_t StagedRunner::endOfChunk(const Run& run, size_t first) const {
  constexpr int64_t kMostResults = int64_t{1} << 23;
  const std::vector<Layer>& layers = stages_.all[run.stage].layers;
  if (layers.empty()) return first + 1;
  int64_t outputs = 0;
  for (const Layer& layer : layers) outputs += layer.result().sizes().back().value;
  size_t end = first;
  for (int64_t rows = 0; end < run.frames.size() && rows * outputs < kMostResults; ++end) {
    const Tensor* input = tensorIn(run.frames[end], stages_.canonical(*layers.front().input()));
    if (input != nullptr) rows += rowCountOf(*input);
  }
  return end;
}

void StagedRunner::runSteps(const Stages::Stage& stage, Frame& frame) {
  frame_ = &frame;
  if (stage.layers.empty()) {
    const std::vector<Datum> arguments = instance_.asArguments(frame.batch->load());
    for (auto next = arguments.begin(); const Value* input : program_.inputsOfKind(InputKind::User))
      frame.values[input] = *next++;
  }
  const auto lookup = [&](const Value& value) { return datumOf(value, frame); };
  for (const auto& [call, output, dying] : stage.steps) {
    if (isExit(*call)) {
      const Tensor state = instance_.stateOf(program_.outputSpecs[output].target);
      const Datum source = toDatum(program_.graph().outputs()[output].argument, lookup);
      if (state.hasValues() && source.asTensor().hasValues())
        backend_.apply("aten.copy_", {state, source});
    } else {
      for (size_t i = 0; Datum& result : instance_.resultsOf(*call, lookup))
        frame.values[call->results()[i++].get()] = std::move(result);
    }
    for (const Value* value : dying) frame.values.erase(value);
  }
}

std::optional<Datum> StagedRunner::substituteFor(const Node& call, Interpreter::Lookup operands) {
  const std::optional<Layer>& layer = layers_.get(call);
  if (!layer) return std::nullopt;
  const Tensor input = operands(*layer->input()).asTensor();
  if (layer->kind() == Layer::Kind::Embedding) return (*product_)(*layer, {input});
  const Tensor* waiting = tensorIn(*frame_, layer->result());
  const std::optional<Datum> rows =
      waiting != nullptr ? Datum{*waiting} : (*product_)(*layer, asRows(input, backend_));
  if (!rows) return std::nullopt;
  Dims sizes = input.geometry.sizes;
  sizes.back() = rows->asTensor().geometry.sizes.back();
  while (sizes.size() < layer->result().rank()) sizes.insert(sizes.begin(), 1);
  Datum result = backend_.apply("aten.view", {*rows, sizes});
  if (layer->bias() == nullptr) return result;
  return backend_.apply("aten.add.Tensor", {result, operands(*layer->bias())});
}

Datum StagedRunner::datumOf(const Value& value, const Frame& frame) {
  const Value& own = stages_.canonical(value);
  const auto entry = frame.values.find(&own);
  return entry != frame.values.end() ? entry->second : instance_.argumentFor(own);
}

}  // namespace pt2opt
