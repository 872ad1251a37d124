#include "cli/flags.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "passes/passes.h"
#include "support/text.h"
#include "target/target.h"

namespace pt2opt::cli {
namespace {

/// Takes one value each time that it is given, so that it swallows no positional argument.
CLI::Option* addRepeatable(CLI::App& command, const std::string& name,
                           std::vector<std::string>& values, const std::string& type,
                           const std::string& help) {
  return command.add_option(name, values, help)
      ->type_name(type)
      ->expected(1)
      ->allow_extra_args(false)
      ->take_all();
}

/// CLI11's own range lets NaN through, which would pass every comparison.
CLI::Validator between(double least, double most) {
  return {[=](const std::string& text) {
            const double number = parseReal(text).value_or(NAN);
            return number >= least && number <= most
                       ? ""
                       : fmt::format("{} is not in the range from {:g} to {:g}", text, least, most);
          },
          ""};
}

void addSource(CLI::App& command, SourceFlags& flags, const std::vector<std::string>& names) {
  flags.paths.resize(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    command.add_option(names[i], flags.paths[i], "A .pt2 archive, a JSON program or an .ir text")
        ->required()
        ->type_name("F");
  }
  addRepeatable(
      command, "--weights", flags.weights, "F",
      "The safetensors file or index of a JSON or text input; by default the one beside it");
  addRepeatable(command, "--tie", flags.ties, "A=B",
                "Two FQNs are one tensor, and the weights may hold either");
  command.add_option("--program", flags.program, "One of several programs in an archive")
      ->type_name("NAME");
}

void addLibraries(CLI::App& command, OperatorFlags& flags) {
  addRepeatable(command, "--load-ops", flags.libraries, "LIB",
                "Load a shared library of operators; if pip installed pt2opt, also a package such "
                "as torchvision");
}

void addOperators(CLI::App& command, OperatorFlags& flags) {
  addLibraries(command, flags);
  addRepeatable(command, "--pure-op", flags.pure, "GLOB",
                "Vouch that such an operator only computes its results from its arguments");
}

CLI::Option* addInputs(CLI::App& command, std::vector<std::string>& paths) {
  return addRepeatable(command, "--inputs", paths, "F",
                       "A safetensors or torch.save file of inputs, or a folder of them");
}

std::vector<CLI::Option*> addComparison(CLI::App& command, CheckFlags& flags,
                                        OperatorFlags& operators) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  constexpr double kMostDecibels = 1000;
  return {
      addInputs(command, flags.inputs),
      addRepeatable(
          command, "--stub-op", operators.stubbed, "GLOB",
          "Where such an operator cannot be run, compare its arguments and make up its results"),
      command.add_option("--rtol", flags.rtol, "Relative tolerance")
          ->type_name("X")
          ->check(between(0, kLargest)),
      command.add_option("--atol", flags.atol, "Absolute tolerance")
          ->type_name("X")
          ->check(between(0, kLargest)),
      command.add_option("--min-cosine", flags.minCosine, "The least cosine of each float result")
          ->type_name("X")
          ->check(between(-1, 1)),
      command
          .add_option("--min-snr", flags.minSnr,
                      "The least signal-to-noise ratio of each float result")
          ->type_name("DB")
          ->check(between(-kMostDecibels, kMostDecibels)),
      command
          .add_option("--max-kl", flags.maxKl,
                      "For logits: the largest mean KL divergence of their softmax")
          ->type_name("X")
          ->check(between(0, kLargest)),
      command
          .add_option("--min-top1", flags.minTop1,
                      "For logits: the least share of rows that keep their argmax")
          ->type_name("X")
          ->check(between(0, 1))};
}

void addReports(CLI::App& command, std::vector<std::string>& paths, const std::string& what) {
  addRepeatable(command, "--report", paths, "F", "Write " + what + " to a .json or .html file");
}

CLI::Option* addTarget(CLI::App& command, std::string& name, const std::string& help) {
  const auto check = [](std::string& text) -> std::string {
    text = lowercase(text);
    if (Target::named(text) != nullptr) return "";
    return fmt::format("there is no target '{}'; choose from {}", text,
                       replaceAll(Target::choices(), "|", ", "));
  };
  return command.add_option("--for", name, help)
      ->type_name(Target::choices())
      ->transform(CLI::Validator(check, ""));
}

void addThreads(CLI::App& command, int& threads) {
  constexpr int kMostThreads = 1024;
  command
      .add_option("--threads", threads, "The most threads to compute on; by default one per core")
      ->type_name("N")
      ->check(CLI::Range(1, kMostThreads).description(""));
}

/// The help shows the flags that are declared from here on under `title`.
void beginGroup(CLI::App& command, const std::string& title) {
  command.option_defaults()->group(title);
}

void addExamples(CLI::App& command, const std::vector<std::string>& lines) {
  command.footer(join(lines, "\n"));
}

}  // namespace

void define(CLI::App& command, RewriteFlags& flags) {
  beginGroup(command, "Input and output");
  addSource(command, flags.source, {"IN"});
  command.add_option("-o,--output", flags.output, "The .pt2, .json or .ir file to write")
      ->type_name("OUT");
  command
      .add_option("--weights-out", flags.weightsOut,
                  "The safetensors file of a JSON or text output; by default the one beside it")
      ->type_name("F");
  command.add_flag("--upgrade", flags.upgrade,
                   "Write the newest archive layout, not that of the input");
  command.add_flag("--dry-run", flags.dryRun, "Write no program");

  beginGroup(command, "What to change");
  CLI::Option* pipeline =
      addRepeatable(
          command, "-p,--passes", flags.passes, "PIPELINE",
          "The passes to run, as name[:key=value]... joined by commas; `pt2opt passes` lists them")
          ->default_str("default");
  command
      .add_option("--pipeline-file", flags.pipelineFile,
                  "Take the pipeline from a JSON file instead")
      ->type_name("F")
      ->excludes(pipeline);
  addTarget(command, flags.target,
            "Where it will run: fit the passes to that, and write nothing that would fail there");
  addRepeatable(command, "--calibrate", flags.calibration, "F",
                "Batches for each pass that takes inputs=, and for --check unless it has --inputs");
  addRepeatable(command, "--state-dict", flags.stateDicts, "F",
                "A checkpoint for set-weights, which runs first unless the pipeline places it");
  command
      .add_option("--max-growth", flags.maxGrowth,
                  "How much stored bytes may grow, such as 64MiB; by default 1 MiB or 1%, "
                  "whichever is more")
      ->type_name("SIZE");
  command.add_option("--freeze", flags.freeze, "Which stored tensors count as constant")
      ->type_name("all|buffers|constants")
      ->transform(CLI::IsMember({"all", "buffers", "constants"}, CLI::ignore_case).description(""))
      ->capture_default_str();
  addRepeatable(command, "--skip", flags.skip, "GLOB",
                "Protect calls by name, operator or module, and tensors by FQN");

  beginGroup(command, "Checking the result (the others need --check)");
  CLI::Option* check = command.add_flag(
      "--check", flags.check, "Run both programs first, and write nothing if they differ");
  for (CLI::Option* option : addComparison(command, flags.comparison, flags.operators))
    option->needs(check);

  beginGroup(command, "Running operators");
  addOperators(command, flags.operators);
  addThreads(command, flags.threads);

  beginGroup(command, "Reporting");
  addReports(command, flags.reports, "every decision");
  command.add_flag("--json", flags.json, "Print that report as JSON, also if a check fails");
  addRepeatable(command, "--print-after", flags.printAfter, "PASS|all",
                "Print the program to stderr after a pass");
  command.add_flag("--timing", flags.timing, "Print the time and effect of each pass");
  command.add_flag("--exit-code", flags.exitCode, "Exit with 1 if the program comes out changed");

  addExamples(
      command,
      {"pt2opt rewrite model.pt2 -o out.pt2 --check",
       "pt2opt rewrite model.pt2 -o out.pt2 -p fast --for xnnpack --check",
       "pt2opt rewrite model.pt2 -o out.pt2 -p fast,quantize --check --report report.html",
       "pt2opt rewrite model.json --weights model.safetensors -o out.json -p lift,fuse-const-args",
       "pt2opt rewrite model.pt2 --dry-run -v"});
}

void define(CLI::App& command, InspectFlags& flags) {
  addSource(command, flags.source, {"IN"});
  CLI::Option* json = command.add_flag("--json", flags.json, "Print everything, as JSON");
  CLI::Option* graph =
      command.add_flag("--graph", flags.graph, "Print the program, with types")->excludes(json);
  CLI::Option* dot =
      command.add_flag("--dot", flags.dot, "Draw the program for Graphviz, grouped by module")
          ->excludes(json, graph);
  CLI::Option* node = addRepeatable(command, "--node", flags.nodes, "GLOB",
                                    "Only the calls around these, with their source lines")
                          ->excludes(json);
  command.add_option("--depth", flags.depth, "How many edges away from --node to go")
      ->type_name("N")
      ->check(CLI::Range(0, INT_MAX).description(""))
      ->needs(node)
      ->capture_default_str();
  command.add_flag("--cost", flags.cost, "Count the FLOPs and the memory of a call")
      ->excludes(graph, dot, node);
  addTarget(command, flags.target,
            "Tell what will be wrong, fail or be slow there; exit with 1 for the first two")
      ->excludes(graph);
  addReports(command, flags.reports, "the summary and the cost");
  addRepeatable(command, "--fail-on-op", flags.failOnOp, "GLOB",
                "Exit with 1 if the program calls such an operator");
  addExamples(command, {"pt2opt inspect model.pt2", "pt2opt inspect model.pt2 --cost",
                        "pt2opt inspect model.pt2 --for xnnpack",
                        "pt2opt inspect model.pt2 --node 'aten.*softmax*' --depth 2 --dot",
                        "pt2opt inspect model.pt2 --fail-on-op aten.nonzero"});
}

void define(CLI::App& command, VerifyFlags& flags) {
  addSource(command, flags.source, {"A", "B"});
  addComparison(command, flags.comparison, flags.operators);
  command.add_flag("--ignore-dtype", flags.ignoreDType,
                   "Cast the inputs for B, and compare results of different widths");
  addOperators(command, flags.operators);
  command.add_flag("--layers", flags.layers,
                   "Show the error after each module, and where it grows most");
  command.add_flag("--json", flags.json, "Print the result as JSON");
  addReports(command, flags.reports, "the result and the error after each module");
  addThreads(command, flags.threads);
  addExamples(command, {"pt2opt verify model.pt2 out.pt2",
                        "pt2opt verify model.pt2 out.pt2 --inputs batches --rtol 1e-4 --atol 1e-5",
                        "pt2opt verify model.pt2 half.pt2 --ignore-dtype --min-cosine 0.999",
                        "pt2opt verify model.pt2 half.pt2 --inputs batches --min-snr 17 --layers"});
}

void define(CLI::App& command, RunFlags& flags) {
  addSource(command, flags.source, {"IN"});
  command.add_option("-o,--output", flags.output, "The .safetensors file for the results")
      ->type_name("F")
      ->required();
  addInputs(command, flags.inputs);
  addLibraries(command, flags.operators);
  addThreads(command, flags.threads);
  addExamples(command, {"pt2opt run model.pt2 -o results.safetensors --inputs batches"});
}

void define(CLI::App& command, TraceFlags& flags) {
  addSource(command, flags.source, {"IN"});
  for (const OptionSpec& spec : passes::trace().options) {
    std::vector<std::string>& values = flags.options[spec.name];
    const std::string name = (spec.name == "out" ? "-o,--" : "--") + spec.name;
    const std::string help = replaceAll(spec.help, "`", "");
    if (spec.type == OptionSpec::Type::List) {
      addRepeatable(command, name, values, spec.placeholder, help);
    } else {
      command
          .add_option_function<std::string>(
              name, [&values](const std::string& value) { values = {value}; }, help)
          ->type_name(spec.placeholder)
          ->default_str(spec.fallback);
    }
  }
  command.add_flag("--fail-on-nan", flags.failOnNan,
                   "Exit with 1 if a result holds NaN or infinity");
  command.add_flag("--json", flags.json, "Print the findings as JSON");
  addReports(command, flags.reports, "the findings");
  addLibraries(command, flags.operators);
  addThreads(command, flags.threads);
  addExamples(command, {"pt2opt trace model.pt2 --inputs batches --fail-on-nan",
                        "pt2opt trace model.pt2 --only aten.linear --out activations.safetensors"});
}

void define(CLI::App& command, BenchFlags& flags) {
  // Fewer runs than this say nothing of the noise.
  constexpr int kLeastRuns = 5;
  constexpr int kMostRuns = 1'000'000;
  constexpr double kMostSeconds = 3600;
  addSource(command, flags.source, {"A", "B"});
  command.get_option("B")
      ->required(false)
      ->description("A second one, to time in turn with A")
      ->check([](const std::string& path) { return path.empty() ? "the path is empty" : ""; });
  command
      .add_option("--inputs", flags.inputs,
                  "A safetensors or torch.save file of inputs; by default the sample inputs")
      ->type_name("F");
  CLI::Option* seconds =
      command.add_option("--seconds", flags.seconds, "About how long to time each program")
          ->type_name("X")
          ->check(between(0, kMostSeconds))
          ->capture_default_str();
  command.add_option("--runs", flags.runs, "Time exactly this many calls of each")
      ->type_name("N")
      ->check(CLI::Range(kLeastRuns, kMostRuns).description(""))
      ->excludes(seconds);
  addTarget(command, flags.target,
            "Where it will run; for ExecuTorch, the times are only PyTorch's");
  command.add_flag("--json", flags.json, "Print the times as JSON");
  addReports(command, flags.reports, "the times");
  addLibraries(command, flags.operators);
  addThreads(command, flags.threads);
  addExamples(command, {"pt2opt bench model.pt2", "pt2opt bench model.pt2 out.pt2 --threads 1"});
}

void define(CLI::App& command, DiffFlags& flags) {
  addSource(command, flags.source, {"A", "B"});
  command.add_flag("--json", flags.json, "Print the differences as JSON");
  addExamples(command, {"pt2opt diff model.pt2 out.pt2"});
}

void define(CLI::App& command, PassesFlags& flags) {
  command.add_option("NAME", flags.name, "Show this pass and its options")->type_name("PASS");
  CLI::Option* json = command.add_flag("--json", flags.json, "Print as JSON");
  command.add_flag("--markdown", flags.markdown, "Print the reference page of the manual")
      ->excludes(json);
  addExamples(command, {"pt2opt passes duplicate"});
}

void define(CLI::App& command, CompletionFlags& flags) {
  command.add_option("SHELL", flags.shell, "bash or zsh")
      ->required()
      ->type_name("bash|zsh")
      ->check(CLI::IsMember({"bash", "zsh"}).description(""));
  addExamples(command, {"source <(pt2opt completion bash)"});
}

void define(CLI::App& command, ManFlags& /*flags*/) {
  addExamples(command, {"pt2opt man > pt2opt.1"});
}

}  // namespace pt2opt::cli
