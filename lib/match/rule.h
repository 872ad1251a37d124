#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "eval/backend.h"
#include "support/functional.h"

/// Rule files as the parser leaves them. docs/reference/rules.md gives their grammar.
namespace pt2opt::match {

/// The version of the grammar, which a file may state in its first line.
inline constexpr int64_t kVersion = 1;

/// Where something stands in a rule file.
struct Position {
  struct File {
    std::string path;
    std::string text;
  };

  /// "path:line:column".
  std::string describe() const;

  std::shared_ptr<const File> file;
  size_t offset = 0;
};

struct Expression {
  enum class Kind : uint8_t {
    Literal,
    Name,
    /// `_`
    Anything,
    List,
    /// A function or an operator: "rank", "+", "and", "[]".
    Call,
  };

  Kind kind = Kind::Literal;
  Literal literal = {};
  /// For a name: its *slot*, which is its index in Clause::names.
  size_t slot = 0;
  std::string function = {};
  std::vector<Expression> operands = {};
};

/// Visits the slot of each name in the expression.
void forEachName(const Expression& expression, FunctionRef<void(size_t)> visit);

struct Pattern;

/// `results = callee(arguments)`, where the callee is some operators or a pattern. Or an
/// assignment, `result = name`, which has no callee.
struct Line {
  /// An operator that the line may mean.
  struct Overload {
    std::string op;
    /// Null for an operator that LibTorch lacks.
    const OperatorSchema* schema = nullptr;
    /// For each parameter of the schema, the index of the line's argument for it, if there is one.
    std::vector<std::optional<size_t>> argumentFor = {};
  };

  bool isAssignment() const { return overloads.empty() && pattern == nullptr; }

  Position position;
  std::vector<Expression> results;
  std::vector<Overload> overloads;
  const Pattern* pattern = nullptr;
  std::vector<Expression> arguments;
  /// One per argument; empty for a positional one.
  std::vector<std::string> keywords;
  /// The arguments end in `...`, so those that the line leaves out may be anything.
  bool takesAnyRest = false;
};

/// `where value`, or `let target = value`.
struct Condition {
  Position position;
  std::string text;
  std::optional<Expression> target;
  Expression value;
};

/// The left side of a rule, or one spelling of a pattern: calls to look for, and their conditions.
struct Clause {
  std::string name;
  Position position;
  std::vector<std::string> names;
  /// The slot at which a search starts. All calls lead to it.
  size_t result = 0;
  /// The slots of a pattern's parameters. Empty for a rule.
  std::vector<size_t> parameters;
  std::vector<Line> lines;
  std::vector<Condition> conditions;
};

/// Something that rules look for by name. Each clause is one way to spell it, and the earlier is
/// tried first. A clause uses only patterns above it, so a match has a bounded size.
struct Pattern {
  std::vector<Clause> clauses;
  /// The number of lines in its longest spelling, counting those of the patterns that it uses.
  size_t mostLines = 0;
};

struct Rule {
  Clause pattern;
  /// The names that these lines define are in `pattern.names` too, in slots of their own.
  std::vector<Line> replacement;
  /// One pair for each result of the pattern's last line that the replacement defines anew: the
  /// slot of the old value, and the slot of the new one.
  std::vector<std::pair<size_t, size_t>> results;
  bool isLossy = false;
};

/// The rules of some files, in order. Lines point to patterns, so it cannot be copied.
class RuleSet {
 public:
  explicit RuleSet(Backend& backend) : backend_(backend) {}
  RuleSet(const RuleSet&) = delete;
  RuleSet& operator=(const RuleSet&) = delete;
  ~RuleSet() = default;

  /// Adds a file, which may use the patterns of those before it. A mistake is an input error that
  /// starts with "path:line:column:".
  void read(std::string_view content, const std::string& path);
  void readFile(const std::string& path);
  /// Adds a file of the folder `rules/` that is compiled in, such as "fuse/gelu.rules".
  void readBuiltIn(std::string_view path);

  const std::deque<Rule>& rules() const { return rules_; }
  /// The latest pattern of this name; null if there is none.
  const Pattern* pattern(std::string_view name) const;

 private:
  friend class Parser;

  Backend& backend_;
  std::deque<Rule> rules_;
  std::deque<Pattern> patterns_;
  std::map<std::string, const Pattern*, std::less<>> byName_;
  /// The names of all operators that the back end knows. The parser fills it on first need.
  std::vector<std::string> operators_;
};

/// The paths and texts of the compiled-in files. The build writes its definition.
const std::map<std::string_view, std::string_view>& builtInFiles();

}  // namespace pt2opt::match
