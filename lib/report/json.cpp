#include "report/json.h"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "calibrate/search_log.h"
#include "check/comparison_text.h"
#include "check/layer_errors.h"
#include "ir/ops/training.h"
#include "ir/printer.h"
#include "measure/benchmark.h"
#include "measure/cost.h"
#include "measure/trace_text.h"
#include "pass/pass.h"
#include "report/diff.h"
#include "report/report.h"

namespace pt2opt {
namespace {

// Not `ordered_json`, which looks keys up one by one.
using Json = nlohmann::json;

/// In ASCII, so that no name can steer the terminal that shows it.
std::string dump(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

template <class Range, class Convert>
Json arrayOf(const Range& range, const Convert& convert) {
  Json array = Json::array();
  for (const auto& item : range) array.push_back(convert(item));
  return array;
}

template <class Map, class Convert>
Json objectOf(const Map& map, const Convert& convert) {
  Json object = Json::object();
  for (const auto& [key, mapped] : map) object[key] = convert(mapped);
  return object;
}

template <class Content>
Json orNull(const std::optional<Content>& content) {
  return content ? Json(*content) : Json();
}

Json orNull(std::string_view text) { return text.empty() ? Json() : Json(text); }

Json describeValue(const std::string& name, const Type& type) {
  Json json = {{"name", name}, {"type", toString(type)}};
  if (const auto* tensor = std::get_if<TensorType>(&type)) {
    json["dtype"] = nameOf(tensor->dtype);
    const auto describeNumber = [](const SymInt& number) {
      return number.expr ? Json(toString(number)) : Json(number.value);
    };
    json["shape"] = arrayOf(tensor->sizes, describeNumber);
    json["strides"] = arrayOf(tensor->strides, describeNumber);
    json["device"] = toString(Literal(tensor->device));
  }
  return json;
}

Json describeOutputs(const Program& program) {
  auto output = program.graph().outputs().begin();
  return arrayOf(program.outputSpecs, [&](const OutputSpec& spec) {
    const Argument& argument = (output++)->argument;
    Json json = argument.value() != nullptr
                    ? describeValue(argument.value()->name(), argument.value()->type())
                    : Json{{"name", ""}, {"type", toString(argument)}};
    json["kind"] = nameOf(spec.kind);
    json["target"] = orNull(spec.target);
    return json;
  });
}

Json describeInnerTensor(const InnerTensors::value_type& entry) {
  const auto& [path, tensor] = entry;
  return {{"name", path},
          {"dtype", nameOf(tensor.dtype)},
          {"shape", tensor.geometry.sizes},
          {"bytes", tensor.bytes()}};
}

Json describeTensor(const Summary::TensorEntry& entry) {
  const Tensor& tensor = entry.stored->tensor;
  const Value* input = entry.input;
  return {{"name", entry.fqn},
          {"input", input != nullptr ? Json(input->name()) : Json()},
          {"kind", input != nullptr ? Json(nameOf(input->spec()->kind)) : Json()},
          {"in_state_dict", entry.stored->inStateDict},
          {"dtype", nameOf(tensor.dtype)},
          {"shape", tensor.geometry.sizes},
          {"strides", tensor.geometry.strides},
          {"device", toString(Literal(tensor.device))},
          {"bytes", entry.stored->pickled ? entry.stored->pickled->size() : tensor.bytes()},
          {"has_values", tensor.hasValues()},
          {"pickled", entry.stored->pickled != nullptr},
          {"class", orNull(entry.stored->className)},
          {"inner_tensors", arrayOf(entry.stored->innerTensors, describeInnerTensor)},
          {"used", entry.isUsed},
          {"tied_to", orNull(entry.tiedTo)}};
}

Json describeChanges(const std::vector<Diff::Change>& changes) {
  Json json = {{"added", Json::array()}, {"removed", Json::array()}, {"changed", Json::array()}};
  for (const auto& [name, before, after] : changes) {
    json[!before  ? "added"
         : !after ? "removed"
                  : "changed"]
        .push_back({{"name", name}, {"before", orNull(before)}, {"after", orNull(after)}});
  }
  return json;
}

Json describeFigures(const Figures& figures) {
  return {{"calls", figures.calls}, {"stored_bytes", figures.storedBytes}};
}

Json describeSite(const Site& site) {
  return {
      {"node", site.name}, {"op", site.op}, {"module", site.module}, {"source", site.sourceLine}};
}

Json describeCost(const Cost& cost) {
  const auto describePart = [](const Cost::Part& part) -> Json {
    return {{"calls", part.calls},
            {"flops", part.flops},
            {"result_bytes", part.resultBytes},
            {"state_bytes", part.stateBytes}};
  };
  return {{"flops", cost.flops},
          {"peak_activation_bytes", cost.peakActivationBytes},
          {"peak_at", cost.peakAt ? describeSite(*cost.peakAt) : Json()},
          {"peak_int8_activation_bytes", orNull(cost.peakIntegerBytes)},
          {"state_bytes", cost.stateBytes},
          {"input_bytes", cost.inputBytes},
          {"symbols",
           objectOf(cost.symbols, [](const Literal& size) { return std::get<int64_t>(size); })},
          {"operators", objectOf(cost.operators, describePart)},
          {"modules", objectOf(cost.modules, describePart)},
          {"uncounted", cost.uncounted}};
}

std::string nameOfCall(const Node* call) { return call->name(); }

/// `calls` has the names, and `source` the line of the first.
Json withCalls(Json json, const std::vector<Site>& calls) {
  json["calls"] = arrayOf(calls, [](const Site& call) { return call.name; });
  json["source"] = calls.empty() ? Json() : orNull(calls.front().sourceLine);
  return json;
}

Json describeTarget(const TargetReport& report) {
  const Assessment& assessment = report.assessment;
  const auto describeFinding = [&](const Finding& finding) {
    return withCalls({{"kind", finding.kind},
                      {"severity", nameOf(finding.severity)},
                      {"message", finding.message},
                      {"remedy", orNull(report.commandFor(finding.remedy))},
                      {"advice", orNull(finding.advice)},
                      {"chips", finding.chips}},
                     finding.calls);
  };
  const auto describeGap = [](const Unjudged& gap) {
    return withCalls({{"message", gap.message}}, gap.calls);
  };
  const auto describeOutside = [](const OutsideCalls& group) {
    return withCalls({{"op", group.calls.front().op},
                      {"reason", group.reason},
                      {"flops", group.flops},
                      {"share_of_work", group.shareOfWork}},
                     group.calls);
  };
  return {{"name", assessment.target->name},
          {"program", assessment.program},
          {"facts_from", orNull(assessment.factsFrom)},
          {"verdict", assessment.verdict()},
          {"findings", arrayOf(assessment.findings, describeFinding)},
          {"unjudged", arrayOf(assessment.unjudged, describeGap)},
          {"remedy", orNull(report.commandForAll())},
          {"delegated_flops", orNull(assessment.delegatedFlops)},
          {"pieces", assessment.pieces},
          {"outside", arrayOf(assessment.outside, describeOutside)}};
}

Json describeTiming(const Timing& timing) {
  const auto describePart = [](const Timing::Part& part) -> Json {
    return {{"calls", part.calls}, {"ms", part.milliseconds}};
  };
  return {{"path", timing.path},
          {"inputs", timing.inputsLabel},
          {"runs", timing.milliseconds.size()},
          {"median_ms", timing.median()},
          {"min_ms", timing.quantile(0)},
          {"quartiles_ms", {timing.quantile(0.25), timing.quantile(0.75)}},
          {"peak_activation_bytes", timing.peakActivationBytes},
          {"operators", objectOf(timing.operators, describePart)},
          {"modules", objectOf(timing.modules, describePart)}};
}

Json describeCulprit(const Culprit& culprit) {
  constexpr std::array kCauses = {"overflow", "undefined", "given", "mask"};
  Json json = describeSite(culprit.site);
  json.update({{"cause", kCauses.at(static_cast<size_t>(culprit.cause))},
               {"dtype", nameOf(culprit.dtype)},
               {"nan_count", culprit.nanCount},
               {"inf_count", culprit.infCount},
               {"results", culprit.results},
               {"batch", orNull(culprit.batch)}});
  return json;
}

Json describeFindings(const Trace& trace) {
  const auto describeLarge = [](const Group<Trace::Range>& group) {
    Json json = describeSite(group.front()->site);
    json.update({{"abs_max", group.front()->statistics.absMax()}, {"values", group.size()}});
    return json;
  };
  return {{"batches", trace.batches},
          {"nan_or_inf_in_results", trace.hasSpoiledResult()},
          {"obstacle", orNull(trace.obstacle)},
          {"culprits", arrayOf(trace.culprits, describeCulprit)},
          {"large", arrayOf(largeValuesOf(trace), describeLarge)}};
}

Json describeCheck(const CheckVerdict& check) {
  return {{"program", check.program},
          {"test", check.test},
          {"not_covered", Json::array()},
          {"comparison", Json::parse(toJson(check.comparison))}};
}

/// As the figures of a comparison spell what JSON has no number for.
Json figureOf(std::optional<double> number) {
  if (!number || !std::isinf(*number)) return orNull(number);
  return *number > 0 ? "Infinity" : "-Infinity";
}

Json describeLayerErrors(const LayerErrors& errors) {
  return arrayOf(errors.layers, [](const LayerErrors::Layer& layer) -> Json {
    return {{"module", layer.module},
            {"op", layer.op},
            {"snr_db", figureOf(layer.snrDecibels())},
            {"growth", figureOf(layer.growth)}};
  });
}

Json describeSearch(const SearchLog& search) {
  const auto describeTrial = [](const SearchLog::Trial& trial) -> Json {
    const Difference& figures = trial.score.figures;
    return {{"narrow_flops", trial.narrowFlops},  {"chosen", trial.isChosen},
            {"meets_bar", trial.score.meetsBar},  {"snr_db", figureOf(figures.snrDecibels)},
            {"cosine", figureOf(figures.cosine)}, {"kl", figureOf(figures.kl)},
            {"top1", figureOf(figures.top1)}};
  };
  const Bar& bar = search.bar;
  return {
      {"pass", search.pass},
      {"bar",
       {{"min_snr", orNull(bar.minSnr)},
        {"min_cosine", orNull(bar.minCosine)},
        {"max_kl", orNull(bar.maxKl)},
        {"min_top1", orNull(bar.minTop1)}}},
      {"judging_batches", search.judgingBatches},
      {"held_out", search.areHeldOut},
      {"wide",
       {{"calls", search.wideCalls}, {"bytes", search.wide.bytes}, {"flops", search.wide.flops}}},
      {"trials", arrayOf(search.trials, describeTrial)}};
}

Json describePort(const QuantizedPort& port) {
  return {{"kind", port.isInput ? "input" : "output"},
          {"index", port.index},
          {"name", port.name},
          {"scale", port.scale},
          {"zero_point", port.zeroPoint}};
}

}  // namespace

std::string verifyJson(const Comparison& comparison, const LayerErrors* errors) {
  Json json = Json::parse(toJson(comparison));
  if (errors == nullptr) return dump(json);
  const auto worst = errors->worst(1);
  json["layers"] = describeLayerErrors(*errors);
  json["grows_most"] = worst.empty() ? Json() : Json(worst.front()->module);
  return dump(json);
}

std::string findingsJson(const Trace& trace) { return dump(describeFindings(trace)); }

std::string inspectJson(const Summary& summary, const Cost* cost, const TargetReport* target) {
  const Program& program = summary.program;
  Json ranges = Json::object();
  for (const auto& [symbol, range] : program.ranges)
    ranges[symbol] = {{"min", orNull(range.min)}, {"max", orNull(range.max)}};
  Json json = {
      {"program", program.name},
      {"programs", summary.programs},
      {"layout", summary.layout},
      {"other_files", summary.otherFiles},
      {"torch_version", orNull(program.origin.torchVersion)},
      {"schema_version",
       {{"major", program.origin.schemaMajor}, {"minor", program.origin.schemaMinor}}},
      {"dialect", orNull(program.origin.dialect)},
      {"calls", program.countCalls()},
      {"stored_bytes", program.storedBytes()},
      {"inputs",
       arrayOf(program.inputsOfKind(InputKind::User),
               [](const Value* input) { return describeValue(input->name(), input->type()); })},
      {"outputs", describeOutputs(program)},
      {"ranges", ranges},
      {"operators", summary.census.operators},
      {"bytes_by_dtype", summary.census.bytesByDType},
      {"bytes_by_module", summary.census.bytesByModule},
      {"tensors", arrayOf(summary.tensors, describeTensor)},
      {"complex_nodes", arrayOf(summary.complexNodes, &nameOfCall)},
      {"training_nodes", arrayOf(callsInTrainingMode(program), &nameOfCall)},
  };
  if (cost != nullptr) json["cost"] = describeCost(*cost);
  if (target != nullptr) json["target"] = describeTarget(*target);
  return dump(json);
}

std::string benchJson(const Benchmark& benchmark) {
  const std::optional<Speedup>& speedup = benchmark.speedup;
  return dump({{"programs", arrayOf(benchmark.programs, describeTiming)},
               {"speedup", speedup ? Json(speedup->ratio) : Json()},
               {"noise", speedup ? Json(speedup->noise) : Json()},
               {"within_noise", speedup ? Json(speedup->isWithinNoise()) : Json()},
               {"simulates", benchmark.isSimulation},
               {"threads", benchmark.threads}});
}

std::string diffJson(const Diff& diff) {
  Json operators = Json::object();
  for (const auto& [op, before, after] : diff.operators)
    operators[op] = {{"before", before}, {"after", after}};
  return dump({{"equal", diff.isEmpty()},
               {"signature", describeChanges(diff.signature)},
               {"operators", operators},
               {"nodes", describeChanges(diff.nodes)},
               {"tensors", describeChanges(diff.tensors)}});
}

std::string reportJson(const Report& report) {
  Json passes = Json::array();
  Json remarks = Json::array();
  Json traces = Json::object();
  Json layers = Json::object();
  Json searches = Json::array();
  Json ports = Json::array();
  for (const Log& log : report.logs) {
    if (log.layerErrors) layers[log.program] = describeLayerErrors(*log.layerErrors);
    for (const auto& search : log.searches)
      searches.emplace_back(describeSearch(*search))["program"] = log.program;
    for (const QuantizedPort& port : log.quantizedPorts)
      ports.emplace_back(describePort(port))["program"] = log.program;
    if (log.trace) traces[log.program] = describeFindings(*log.trace);
    for (const StageLog& stage : log.stages) {
      passes.push_back({{"program", log.program},
                        {"name", stage.name},
                        {"seconds", stage.seconds},
                        {"runs", stage.runs},
                        {"changed", stage.changed},
                        {"change", describeFigures(stage.change)}});
    }
    for (const Remark* remark : log.remarks()) {
      const ReasonText& reason = describe(remark->reason);
      remarks.push_back({{"program", log.program},
                         {"pass", remark->pass},
                         {"node", remark->node},
                         {"op", remark->op},
                         {"action", remark->action},
                         {"reason", reason.code},
                         {"remedy", remark->remedy()},
                         {"detail", remark->detail},
                         {"source", remark->sourceLine},
                         {"sources", remark->sources ? Json(*remark->sources) : Json::array()}});
    }
  }
  const auto [merged, renamed, dropped] = report.parameters();
  return dump(
      {{"before", describeFigures(report.before())},
       {"after", describeFigures(report.after())},
       {"parameters", {{"merged", merged}, {"renamed", renamed}, {"dropped", dropped}}},
       {"cost",
        {{"before", describeCost(report.costBefore)}, {"after", describeCost(report.costAfter)}}},
       {"checks", arrayOf(report.checks, describeCheck)},
       {"targets", arrayOf(report.targets, describeTarget)},
       {"traces", std::move(traces)},
       {"searches", std::move(searches)},
       {"layers", std::move(layers)},
       {"quantized_io", std::move(ports)},
       {"passes", std::move(passes)},
       {"notes", report.notes()},
       {"remarks", std::move(remarks)}});
}

std::string passesJson(const PassTable& table) {
  const auto describeOption = [](const OptionSpec& option) -> Json {
    constexpr std::array kTypes = {"flag", "size", "number", "text", "list"};
    return {{"name", option.name},
            {"type", kTypes.at(static_cast<size_t>(option.type))},
            {"default", orNull(option.fallback)},
            {"help", option.help}};
  };
  const auto describePass = [&](const Pass& pass) -> Json {
    return {{"name", pass.name},
            {"job", pass.job},
            {"summary", pass.summary},
            {"description", pass.description},
            {"exactness", nameOf(pass.exactness)},
            {"options", arrayOf(pass.options, describeOption)}};
  };
  const auto describePipeline = [](const NamedPipeline& pipeline) -> Json {
    return {{"name", pipeline.name}, {"summary", pipeline.summary}, {"passes", pipeline.passes}};
  };
  return dump({{"passes", arrayOf(table.passes, describePass)},
               {"pipelines", arrayOf(table.pipelines, describePipeline)}});
}

}  // namespace pt2opt
