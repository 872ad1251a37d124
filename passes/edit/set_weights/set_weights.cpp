// Before and after:
//
//   parameter w: float32[8, 8], on meta  =>  parameter w: float32[8, 8], from the file

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <ranges>

#include "edit/devices.h"
#include "ir/correspondence.h"
#include "ir/tensor/relayout.h"
#include "passes/edit/set_weights/weight_checks.h"
#include "passes/edit/set_weights/weight_layout.h"
#include "passes/edit/set_weights/weight_source.h"
#include "passes/passes.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

std::optional<Prefixes> givenPrefixes(const Options& options) {
  const auto withDot = [&](std::string_view option) {
    const std::string prefix = options.text(option);
    return prefix.empty() || prefix.ends_with('.') ? prefix : prefix + ".";
  };
  const Prefixes prefixes{withDot("add-prefix"), withDot("drop-prefix")};
  return prefixes != Prefixes() ? std::optional(prefixes) : std::nullopt;
}

std::vector<std::vector<std::string>> givenTies(const Options& options, const Program& program) {
  std::vector<std::vector<std::string>> ties;
  for (const std::string& tie : options.list("tie")) {
    const std::vector<std::string_view> names = split(tie, '=');
    if (names.size() != 2) throw usageError("tie=" + tie + ": expected two FQNs, as in tie=A=B");
    if (!program.state.contains(names[0]) && !program.state.contains(names[1])) {
      throw usageError(fmt::format("tie={}: the program has neither tensor", tie),
                       suggest(names[0], program.stateOrder()));
    }
    ties.emplace_back(names.begin(), names.end());
  }
  return ties;
}

std::vector<WeightSource::Renaming> givenRenamings(const Options& options) {
  std::vector<WeightSource::Renaming> renamings;
  for (const std::string& renaming : options.list("rename")) {
    const std::vector<std::string_view> parts = split(renaming, '=');
    if (parts.size() != 2 || parts[0].empty())
      throw usageError("rename=" + renaming +
                       ": expected a part of a key and its replacement, as in rename=OLD=NEW");
    renamings.emplace_back(parts[0], parts[1]);
  }
  return renamings;
}

class WeightSetter {
 public:
  WeightSetter(Rewriter& rewriter, const Options& options)
      : rewriter_(rewriter), program_(rewriter.program()), options_(options) {
    for (const auto& input : program_.graph().inputs()) {
      if (input->isStored()) inputs_.emplace(input->spec()->fqn, input.get());
    }
  }

  void run() {
    rewriter_.beginEdit().hasOtherWeights = true;
    notes_ = WeightNotes::of(program_);
    refuseFolded(program_, notes_);
    notes_.addPossibleViewsOf(program_);
    weights_ = weightsOf(program_, notes_, givenTies(options_, program_));
    const bool landsOnCpu = isOnMeta(program_) || std::ranges::any_of(program_.state, isFake);
    findValues();
    reportMissing();
    refuseUnfitValues();
    refuseStaleViews();

    for (size_t i = 0; const std::optional<Tensor>& tensor : layOut(weights_, values_, rewriter_)) {
      if (tensor) set(weights_[i], *tensor);
      ++i;
    }
    if (landsOnCpu) landOnCpu();
    notes_.writeTo(rewriter_.edits().program());
    if (notes_.float16Threshold) {
      rewriter_.endPhase();
      refuseLargeActivations(rewriter_, *notes_.float16Threshold);
    }
    summarize(landsOnCpu);
  }

 private:
  static bool isFake(const Program::State::value_type& entry) {
    const Stored& stored = entry.second;
    return !stored.pickled && !stored.tensor.hasValues() && !stored.tensor.device.isMeta();
  }

  const Stored& storedOf(const Weight& weight) const {
    return program_.state.at(weight.fqns.front());
  }

  bool anyInput(const Weight& weight, FunctionRef<bool(const Value&)> test) const {
    return std::ranges::any_of(weight.fqns, [&](const std::string& fqn) {
      const auto [first, end] = inputs_.equal_range(fqn);
      return std::any_of(first, end, [&](const auto& entry) { return test(*entry.second); });
    });
  }

  bool isSkipped(const Weight& weight) const {
    return anyInput(weight,
                    [&](const Value& input) { return rewriter_.protection().skips(input); });
  }

  /// Of several files, the last that has a tensor gives it.
  void findValues() {
    std::set<std::string> names;
    for (const Weight& weight : weights_) names.insert(weight.names.begin(), weight.names.end());
    std::multimap<size_t, const Weight*> byStorage;
    for (const Weight& weight : weights_) byStorage.emplace(weight.storage, &weight);
    values_.resize(weights_.size());
    isSetByBase_.resize(weights_.size());
    for (const std::string& path : options_.list("file")) {
      WeightSource& source =
          sources_.emplace_back(path, names, givenRenamings(options_), givenPrefixes(options_));
      for (const std::string& file : source.files()) rewriter_.listener().willRead(file);
      size_t& count = counts_.emplace_back();
      for (size_t i = 0; i < weights_.size(); ++i) {
        const Weight& weight = weights_[i];
        if (isSkipped(weight)) continue;
        const Tensor* tensor = source.find(weight);
        const auto [first, end] = byStorage.equal_range(weight.storage);
        const bool isView = tensor == nullptr && std::any_of(first, end, [&](const auto& base) {
                              return source.hasWithin(weight, *base.second);
                            });
        if (tensor == nullptr && !isView) tensor = source.findTied(weight);
        if (tensor == nullptr && !isView) continue;
        values_[i] = tensor;
        isSetByBase_[i] = isView;
        ++count;
      }
    }
    for (size_t i = 0; i < weights_.size(); ++i) {
      const bool lacksValues = values_[i] == nullptr && !storedOf(weights_[i]).tensor.hasValues();
      if (lacksValues && isBatchCounter(weights_[i]) && weights_[i].geometry.sizes.empty())
        values_[i] = &noBatches_;
    }
  }

  void refuseUnfitValues() {
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (values_[i] != nullptr) refuseOverflow(weights_[i], *values_[i], rewriter_.backend());
    }
    // An assumed tensor may be gone from the program, and may be set through any tied name.
    std::map<std::string, const Tensor*> given;
    for (const auto& [fqn, noted] : notes_.assumed) {
      for (const WeightSource& source : sources_) {
        if (const Tensor* tensor = source.tensorFor(fqn)) given[fqn] = tensor;
      }
    }
    for (size_t i = 0; i < weights_.size(); ++i) {
      for (const std::string& name : weights_[i].names) {
        if (notes_.assumed.contains(name)) given[name] = values_[i];
      }
    }
    for (const auto& [fqn, tensor] : given) {
      if (tensor != nullptr)
        refuseOtherValues(fqn, *tensor, notes_.assumed.at(fqn), rewriter_.backend());
    }
  }

  /// Throws if a weight changes, and a tensor that may have been a view of it would not. It may as
  /// well have been a copy, so only the user can tell what is right.
  void refuseStaleViews() const {
    if (notes_.possibleViews.empty()) return;
    std::map<std::string_view, size_t> places;
    for (size_t i = 0; i < weights_.size(); ++i) {
      for (const std::string& fqn : weights_[i].fqns) places[fqn] = i;
    }
    for (const auto& [view, base] : notes_.possibleViews) {
      if (!places.contains(view) || !places.contains(base)) continue;
      const Tensor* values = values_[places.at(base)];
      if (values == nullptr || values_[places.at(view)] != nullptr ||
          isSkipped(weights_[places.at(view)]) ||
          haveSameElements(*values, program_.state.at(base).tensor))
        continue;
      throw inputError(
          fmt::format("'{}' has the very bytes of '{}', and the file does not say whether it was a "
                      "view of it or a copy",
                      view, base),
          fmt::format("give its new values in one more file=; tie={0}={1} makes it follow, and "
                      "--skip {0} keeps it as it is",
                      view, base));
    }
  }

  void reportMissing() {
    std::vector<const Weight*> missing;
    std::vector<std::string> inNoCheckpoint;
    for (size_t i = 0; i < weights_.size(); ++i) {
      const Weight& weight = weights_[i];
      const Stored& stored = storedOf(weight);
      if (values_[i] != nullptr || isSetByBase_[i] || weight.geometry.numel() == 0 ||
          isSkipped(weight) || isBatchCounter(weight))
        continue;
      if (isInCheckpoints(weight.fqns.front(), stored)) {
        // Folding a batch norm gives such a name. A weight of the user's may have it too, but then
        // the checkpoint would not lack it.
        const std::string& fqn = missing.emplace_back(&weight)->fqns.front();
        if (!contains(fqn, ".") && fqn.ends_with("_bn_weight")) throw refusalOfFolded({fqn});
      } else if (!stored.tensor.hasValues() &&
                 anyInput(weight, [](const Value& input) { return input.isUsed(); })) {
        inNoCheckpoint.push_back(weight.fqns.front());
      }
    }
    reportUnsettable();
    if (!missing.empty()) complain(lacking(missing), hintFor(missing));
    if (inNoCheckpoint.empty()) return;
    constexpr size_t kMostNamed = 12;
    complain(
        fmt::format(
            "{} no values, and no state_dict holds a constant or a non-persistent buffer",
            listSome(inNoCheckpoint, kMostNamed) + (inNoCheckpoint.size() == 1 ? " has" : " have")),
        "save such tensors under their FQNs, and pass that as one more file=");
  }

  /// Remarks on skipped tensors and on subclasses. A subclass is an error without `partial`.
  void reportUnsettable() {
    for (const auto& [fqn, input] : inputs_) {
      const bool isSkipped = rewriter_.protection().skips(*input);
      const bool isSubclass = program_.storedFor(*input).pickled && input->spec()->inStateDict();
      if (isSkipped || isSubclass)
        rewriter_.report().kept(*input, isSkipped ? Reason::Skipped : Reason::Opaque);
      if (isSubclass && !isSkipped && !options_.flag("partial")) {
        throw inputError(fmt::format("'{}' is a tensor subclass, which cannot be set", fqn),
                         "partial=true leaves it as it is");
      }
    }
  }

  std::string lacking(const std::vector<const Weight*>& missing) const {
    std::vector<std::string> names;
    for (const Weight* weight : missing) names.push_back(weight->fqns.front());
    return fmt::format("{} {} not in {}", listSome(names), missing.size() == 1 ? "is" : "are",
                       join(options_.list("file"), " or "));
  }

  std::string hintFor(const std::vector<const Weight*>& missing) const {
    constexpr size_t kMostPairs = 3;
    const WeightSource& source = sources_.front();
    std::vector<std::string> pairs;
    for (const Weight* weight : missing | std::views::take(kMostPairs)) {
      std::string key = source.nearestKey(weight->fqns.front());
      if (key.empty()) key = source.likeliestKey(*weight);
      if (!key.empty()) pairs.push_back(fmt::format("'{}' | '{}'", weight->fqns.front(), key));
    }
    const std::string unmatched =
        pairs.empty() ? ""
                      : "unmatched, in the program | in the file: " + join(pairs, ", ") +
                            "; rename=OLD=NEW changes the file's keys; ";
    return unmatched + (storedOf(*missing.front()).tensor.hasValues()
                            ? "partial=true keeps the old values"
                            : "tie=A=B says that one is tied to another tensor");
  }

  /// Throws, or only warns with `partial`.
  void complain(const std::string& cause, const std::string& hint) {
    // A file that gave no tensor at all is the wrong file, which `partial` does not excuse.
    if (!options_.flag("partial") || std::ranges::count(counts_, 0) > 0)
      throw inputError(cause, hint);
    rewriter_.report().warn(cause);
  }

  void set(const Weight& weight, const Tensor& values) {
    rewriter_.budget().exempt(storedOf(weight).tensor.hasValues() ? 0 : values.bytes());
    for (const std::string& fqn : weight.fqns) {
      Tensor& tensor = rewriter_.edits().program().state.at(fqn).tensor;
      tensor.geometry = values.geometry;
      tensor.storage = values.storage;
      if (tensor.device.isMeta()) tensor.device = {};
      for (auto [entry, end] = inputs_.equal_range(fqn); entry != end; ++entry) {
        TensorType& type = rewriter_.edits().tensorType(*entry->second);
        // A stripped tensor is on the meta device, and its type in the graph has the real one.
        if (!type.device.isMeta()) tensor.device = type.device;
        type.offset = {values.geometry.offset};
        rewriter_.report().changed(*entry->second, "set");
      }
    }
  }

  void landOnCpu() {
    for (auto& entry : rewriter_.edits().program().state) {
      // On the CPU, PyTorch would load a tensor without values as zeros.
      if (isFake(entry)) entry.second.tensor.device = {"meta"};
    }
    for (const auto& [fqn, input] : inputs_) {
      const Stored& stored = program_.storedFor(*input);
      if (!stored.inStateDict && stored.tensor.device.isMeta() && !input->isUsed())
        rewriter_.edits().discard(*input, "removed", "it is unused, and has no values");
    }
    pt2opt::moveToDevice(rewriter_, {});
  }

  void summarize(bool hasLanded) {
    Reporter& report = rewriter_.report();
    for (size_t i = 0; i < sources_.size(); ++i) {
      const WeightSource& source = sources_[i];
      const std::string prefixes = source.prefixes().describe();
      report.inform(fmt::format("took {} from {}{}", counted(counts_[i], "tensor"), source.path(),
                                prefixes.empty() ? "" : ", " + prefixes));
      if (const std::vector<std::string> unused = source.unusedKeys(); !unused.empty()) {
        report.warn(fmt::format("ignored {} of {} that the program has no place for: {}",
                                counted(unused.size(), "tensor"), source.path(), listSome(unused)));
      }
    }
    std::map<std::string, size_t> casts;
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (values_[i] != nullptr && values_[i]->dtype != weights_[i].dtype)
        ++casts[fmt::format("from {} to {}", nameOf(values_[i]->dtype), nameOf(weights_[i].dtype))];
    }
    for (const auto& [dtypes, count] : casts)
      report.inform(fmt::format("cast {} {}", counted(count, "tensor"), dtypes));
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (values_[i] != nullptr && weights_[i].fqns.size() > 1)
        report.inform("tied " + join(weights_[i].fqns, " = "));
    }
    if (hasLanded) report.inform("the program is now on the CPU");
  }

  Rewriter& rewriter_;
  const Program& program_;
  const Options& options_;
  std::multimap<std::string, Value*> inputs_;
  WeightNotes notes_;
  std::vector<Weight> weights_;
  /// One per weight; null if no source has it.
  std::vector<const Tensor*> values_;
  /// The weight is a view of another, and the checkpoint has just that one.
  std::vector<bool> isSetByBase_;
  Tensor noBatches_ = Tensor::blank(DType::Int64, {});
  std::deque<WeightSource> sources_;
  /// How many weights each source has.
  std::vector<size_t> counts_;
};

void runSetWeights(Rewriter& rewriter, const Options& options) {
  if (options.list("file").empty())
    throw usageError("needs a checkpoint", "write set-weights:file=model.safetensors");
  WeightSetter(rewriter, options).run();
}

}  // namespace

Pass setWeights() {
  using enum OptionSpec::Type;
  return {"set-weights",
          "Take the weights from a checkpoint",
          "A new checkpoint costs a copy, not an export. This takes tensors by FQN, finds a prefix "
          "that the keys lack or have in excess, casts to the program's dtypes, and keeps ties. A "
          "program that was exported on `meta` or with fake tensors gets its values, and lands on "
          "the CPU. Run it before any pass that folds. See [Editing](editing.md#set-weights).",
          {{"file", List, "PATH", "",
            "A safetensors file, a `torch.save` of a state_dict, an index of shards, or a Hugging "
            "Face folder. It is required, and a later one overrules an earlier one"},
           {"partial", Flag, "", "false", "Leave a tensor as it is if no file has it"},
           {"rename", List, "OLD=NEW", "",
            "Replace this part of each key, in the order given and before a prefix is looked for"},
           {"drop-prefix", Text, "PREFIX", "", "Take this off the keys, and look for no other"},
           {"add-prefix", Text, "PREFIX", "", "Put this before the keys, and look for no other"},
           {"tie", List, "A=B", "", "Two FQNs are one tensor, and a file may hold either"}},
          runSetWeights};
}

}  // namespace pt2opt::passes
