#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/program.h"
#include "measure/site.h"
#include "target/target.h"

/// What a target will do with a program, told from the file alone.
///
/// 1. dataflow.h finds the calls that lowering keeps, and what they write.
/// 2. placement.h looks each of them up in the target's facts: whether it runs, and where.
/// 3. The rest turns that into findings, and adds those that no single call shows.
namespace pt2opt {

/// The gravest comes first.
enum class Severity : uint8_t {
  /// It runs, and silently gives other results.
  Wrong,
  Fails,
  Slow,
};

/// What to pass to `pt2opt rewrite`.
struct Remedy {
  explicit operator bool() const { return !passes.empty(); }

  /// Entries of a pipeline.
  std::vector<std::string> passes;
  /// The `--max-growth` that they need; 0 for the default.
  int64_t growth = 0;
};

struct Finding {
  /// Stable: scripts match on it.
  std::string_view kind;
  Severity severity = Severity::Fails;
  std::string message;
  Remedy remedy = {};
  /// What to do if there is no remedy, or to know of it.
  std::string advice = {};
  /// The calls at fault. For an input or a stored tensor, those that read it.
  std::vector<Site> calls = {};
  /// The chips of the target that it holds for. Empty if it holds for all.
  std::vector<std::string> chips = {};
};

/// Calls of which nothing is known.
struct Unjudged {
  std::string message;
  std::vector<Site> calls = {};
};

/// Calls of one operator that are outside the delegate, wholly or in part, for one reason.
struct OutsideCalls {
  std::string reason;
  std::vector<Site> calls = {};
  int64_t flops = 0;
  /// Of the program's FLOPs and memory traffic together.
  double shareOfWork = 0;
};

/// How a call is drawn.
enum class Place : uint8_t { Nowhere, Delegate, Split, Kernel, Unknown, Fault };

struct Assessment {
  /// It loads no LibTorch, and of the weights it reads only some small ones.
  static Assessment of(const Program& program, const Target& target);

  /// Adds the call to an equal finding, or else to a new one. It may be null.
  void add(Finding finding, const Node* call);
  void addUnjudged(std::string message, const Node* call);

  /// Whether a finding is `wrong` or `fails`.
  bool hasFault() const;
  /// "wrong", "fails", "cannot tell", "slow" or "fine": the first of them that holds.
  std::string_view verdict() const;

  const Target* target = nullptr;
  std::string program;
  /// Such as "ExecuTorch 1.6.0". Empty for PyTorch itself.
  std::string factsFrom;
  /// The gravest come first.
  std::vector<Finding> findings;
  std::vector<Unjudged> unjudged;

  /// As a share of all FLOPs. Nothing if there are none, or if PyTorch runs the program.
  std::optional<double> delegatedFlops;
  /// Into how many pieces the delegate's part falls at least.
  int pieces = 0;
  /// The most work comes first.
  std::vector<OutsideCalls> outside;
  IdMap<Node, Place> places;
};

/// "wrong", "fails" or "slow".
std::string_view nameOf(Severity severity);

/// `legalize:for=TARGET`.
Remedy legalizing(const Target& target);

}  // namespace pt2opt
