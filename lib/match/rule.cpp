#include "match/rule.h"

#include "match/parser.h"
#include "support/encoding.h"
#include "support/file.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt::match {

std::string Position::describe() const {
  return text::Cursor(file->text, file->path).describe(offset);
}

void forEachName(const Expression& expression, FunctionRef<void(size_t)> visit) {
  if (expression.kind == Expression::Kind::Name) visit(expression.slot);
  for (const Expression& operand : expression.operands) forEachName(operand, visit);
}

void RuleSet::read(std::string_view content, const std::string& path) {
  std::string lines = replaceAll(replaceAll(content, "\r\n", "\n"), "\r", "\n");
  Parser(*this, std::make_shared<Position::File>(path, std::move(lines))).parse();
}

void RuleSet::readFile(const std::string& path) {
  const std::shared_ptr<File> file = File::open(path);
  if (file->size() > limits::kRuleFileBytes) {
    throw inputError(path + ": is larger than the limit for a rule file, which is " +
                     formatSize(limits::kRuleFileBytes));
  }
  read(within(path, [&] { return toUtf8(file->readText(0, file->size())); }), path);
}

void RuleSet::readBuiltIn(std::string_view path) {
  read(builtInFiles().at(path), "rules/" + std::string(path));
}

const Pattern* RuleSet::pattern(std::string_view name) const {
  const auto found = byName_.find(name);
  return found != byName_.end() ? found->second : nullptr;
}

}  // namespace pt2opt::match
