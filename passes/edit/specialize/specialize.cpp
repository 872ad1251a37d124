// With shape=x=3x4:
//
//   input x: float32[s0, 4]      =>  input x: float32[3, 4]
//   n = aten.sym_size(x, 0)          y = aten.view(x, [3, 2, 2])
//   y = aten.view(x, [n, 2, 2])

#include <fmt/format.h>

#include <algorithm>

#include "check/specialization.h"
#include "edit/fixed_types.h"
#include "edit/input_edit.h"
#include "edit/size_source.h"
#include "pass/builder.h"
#include "passes/edit/specialize/bindings.h"
#include "passes/edit/specialize/bounds.h"
#include "passes/edit/specialize/branches.h"
#include "passes/edit/specialize/known_numbers.h"
#include "passes/edit/specialize/needless_copies.h"
#include "passes/passes.h"
#include "run/signature.h"

namespace pt2opt::passes {
namespace {

class Specializer {
 public:
  Specializer(Rewriter& rewriter, const Options& options)
      : rewriter_(rewriter),
        program_(rewriter.program()),
        edit_(rewriter),
        bindings_(Bindings::read(program_, edit_.guards(), options.list("shape"),
                                 options.list("value"), options.list("copy"))) {}

  void run() {
    if (bindings_.symbols.empty() && bindings_.inputs.empty() && bindings_.bounds.empty() &&
        bindings_.copies.empty()) {
      return rewriter_.report().warn("nothing is left to fix; the program takes " +
                                     describeInputs(program_));
    }
    for (const std::string& path : bindings_.files) rewriter_.listener().willRead(path);
    Correspondence& correspondence = rewriter_.beginEdit();
    correspondence.fixedSymbols = bindings_.symbols;
    correspondence.fixedInputs = bindings_.inputs;
    correspondence.hasNarrowerRanges = !bindings_.bounds.empty();
    correspondence.copiedInputs = bindings_.copies;

    fixTypes(rewriter_, bindings_.symbols);
    for (Value* input : program_.inputsOfKind(InputKind::User)) {
      if (isFixed(*input) && input->tensorType() != nullptr) makeConstant(*input);
      if (std::ranges::count(bindings_.copies, input->name()) > 0) workOnCopy(*input);
    }
    do {
      rewriter_.endPhase();
      foldKnownNumbers(rewriter_);
      rewriter_.endPhase();
    } while (takeDecidedBranches(rewriter_));
    if (!bindings_.symbols.empty()) mergeCopiesIntoViews(rewriter_);

    setBounds(rewriter_, bindings_, edit_.guards());

    const bool nestsAsBefore = renewInputs();
    edit_.renewConditions(bindings_.symbols);
    edit_.refitSamples(nestsAsBefore);
    rewriter_.report().inform("takes " + describeInputs(program_));
  }

 private:
  bool isFixed(const Value& input) const { return bindings_.inputs.contains(input.name()); }

  void makeConstant(Value& input) {
    dropMutationOf(input);
    if (!input.isUsed()) return;
    const TensorType& type = *input.tensorType();
    const Leaf& given = bindings_.inputs.at(input.name());
    const auto* number = std::get_if<Literal>(&given);
    // A tensor on the meta device would forget the number, and `set-weights` needs it back.
    Value& constant =
        number != nullptr && (!type.geometry() || type.device.isMeta())
            ? createFull(input, *number)
            : store(input, number != nullptr ? fullOf(*number, type, {}, rewriter_.backend())
                                             : std::get<Tensor>(given));
    rewriter_.edits().forward(input, constant);
  }

  void workOnCopy(Value& input) {
    dropMutationOf(input);
    Value& copy = Builder(rewriter_, firstCall()).copy(input);
    rewriter_.edits().interpose(input, copy);
    rewriter_.report().changed(*copy.producer(), "copied", "in the place of " + input.name());
  }

  /// The program no longer works on the caller's tensor, so there is nothing to write back.
  void dropMutationOf(const Value& input) {
    const auto spec = std::ranges::find_if(program_.outputSpecs, [&](const OutputSpec& one) {
      return one.kind == OutputKind::UserInputMutation && one.target == input.name();
    });
    if (spec != program_.outputSpecs.end())
      rewriter_.signature().eraseOutput(spec - program_.outputSpecs.begin());
  }

  Value& store(const Value& input, const Tensor& tensor) {
    rewriter_.budget().exempt(tensor.storage->size());
    Value& stored = rewriter_.store({.kind = InputKind::Constant}, input.name() + "_fixed_input",
                                    tensor, nullptr);
    rewriter_.report().changed(stored, "fixed", "in the place of " + input.name());
    // The program works on a copy if it writes to the tensor or returns it, so that each call
    // starts from the same values. So it does if a preserved signature names the input, which takes
    // a call.
    const AliasFacts& facts = rewriter_.analysis().facts(input);
    if (!facts.isWritten && !facts.isReturned && !input.isPinned()) return stored;
    return Builder(rewriter_, firstCall()).copy(stored);
  }

  /// Creates a call of `full` in the place of `input`. It reads dynamic sizes off the inputs that
  /// stay.
  Value& createFull(const Value& input, const Literal& number) {
    const TensorType& type = *input.tensorType();
    std::vector<Value*> others = program_.inputsOfKind(InputKind::User);
    std::erase_if(others, [&](const Value* other) { return isFixed(*other); });
    const std::optional<Geometry> example = type.exampleGeometry();
    List sizes{List::Of::SymInts};
    for (const SymInt& size : type.sizes) {
      const auto source = size.expr ? SizeSource::find(*size.expr, others) : std::nullopt;
      if ((size.expr && !source) || !example || !example->isContiguous()) {
        throw usageError(fmt::format("'{}' is {}, and no other input gives its sizes and layout",
                                     input.name(), toString(input.type())),
                         fmt::format("fix them too, with shape={}=...", input.name()));
      }
      sizes.items.push_back(source ? readSize(*source, firstCall(), rewriter_)
                                   : Argument{Literal(size.value)});
    }
    return Builder(rewriter_, firstCall())
        .withFallback(type)
        .call("aten.full", {Argument{std::move(sizes)}, number},
              {{"dtype", type.dtype}, {"device", type.device}});
  }

  /// The first of the calls that the program came with, so that new ones go before it in order.
  const Node& firstCall() {
    Graph& graph = program_.graph();
    if (first_ == nullptr) first_ = graph.nodes().empty() ? &graph.exit() : &graph.nodes().front();
    return *first_;
  }

  /// Removes the fixed inputs, and makes a literal of each integer input whose value is now known.
  /// Returns whether the inputs that are left still nest as they did.
  bool renewInputs() {
    bool nestsAsBefore = true;
    for (Value* input : program_.inputsOfKind(InputKind::User)) {
      const auto* scalar = std::get_if<ScalarType>(&input->type());
      const bool isNumber = scalar != nullptr && !scalar->expr;
      if (isNumber && input->isUsed()) {
        throw inputError(
            fmt::format("cannot make '{}' a number: a loop, a preserved signature or a "
                        "protected call takes it by name",
                        input->name()));
      }
      if (isFixed(*input)) {
        nestsAsBefore &= rewriter_.signature().eraseInput(*input);
      } else if (isNumber) {
        // As export records a plain int: the caller still passes it, and it has to be this one.
        rewriter_.edits().type(*input) = Literal(scalar->value);
      }
    }
    return nestsAsBefore;
  }

  Rewriter& rewriter_;
  const Program& program_;
  InputEdit edit_;
  Bindings bindings_;
  const Node* first_ = nullptr;
};

}  // namespace

Pass specialize() {
  using enum OptionSpec::Type;
  return {"specialize",
          "Fix or bound dynamic sizes, or turn inputs into constants",
          "Makes a static program, or a less dynamic one, out of a dynamic one. Every input that "
          "shares a fixed size follows, size arithmetic becomes numbers, and a `cond` that is then "
          "decided becomes its branch. Run `default` afterwards to fold the masks and tables that "
          "hung on them. An input with a value leaves the signature, and is stored as "
          "`{input}_fixed_input`. Sizes that the ranges, the guards or the graph reject are an "
          "error. See [Editing](editing.md#specialize).",
          {{"shape", List, "NAME=SIZES", "",
            "The sizes of an input, as in `x=1..8x3x64x_`. A range bounds one, and `_` leaves it "
            "as it is"},
           {"value", List, "NAME=VALUE", "",
            "What an input always is: `ones`, `zeros`, a number, or a file as `--inputs` takes"},
           {"copy", List, "NAME", "",
            "Work on a copy of this input, so that the caller sees no write to it"}},
          [](Rewriter& rewriter, const Options& options) { Specializer(rewriter, options).run(); }};
}

}  // namespace pt2opt::passes
