#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "eval/datum.h"
#include "support/error.h"
#include "support/functional.h"
#include "support/limits.h"

namespace pt2opt {

struct Argument;
class ArgumentView;
class Node;

/// What an operator declares about itself.
struct OperatorSchema {
  /// The type of a parameter or of a return value.
  struct Kind {
    enum class Item : uint8_t {
      Other,
      Tensor,
      Int,
      Float,
      Bool,
      Scalar,
      String,
      DType,
      Layout,
      MemoryFormat,
      Device
    };

    Item item = Item::Other;
    bool isOptional = false;
    bool isList = false;
    bool hasOptionalItems = false;
    /// It is a list of a fixed length, for which one item may stand.
    bool repeatsItem = false;
  };

  struct Parameter {
    std::string name;
    /// It takes one tensor, where a Python number may stand in.
    bool isTensor = false;
    bool isWritten = false;
    /// Its default, if that is a single number, flag or None.
    std::optional<Literal> fallback;
    Kind kind = {};
    bool hasDefault = false;
    bool isKeywordOnly = false;
    /// Its default of any kind, as a program would spell it.
    std::optional<Datum> spelledDefault = std::nullopt;
  };

  /// The node's arguments in the order of the parameters; null where the default applies.
  /// Nothing if the node passes an argument that the operator does not take.
  std::optional<std::vector<const Argument*>> bind(const Node& node) const;

  /// Like Node::passed(), but with the default of a parameter that the call leaves out.
  ArgumentView passed(const Node& node, std::string_view name) const;

  std::vector<Parameter> parameters;
  /// For each return value, the parameters whose storage it may share.
  std::vector<std::vector<size_t>> returnAliases;
  bool isSeeded = false;
  bool isPointwise = false;
  /// It changes the sizes or strides of its first argument.
  bool isInplaceView = false;
  /// It reaches outside its tensors: files, the terminal, global settings. It is never run.
  bool isExternal = false;
  /// It comes from a user's library. It can be run, but nothing says that its schema is all true.
  bool isLoaded = false;
  /// The operator has the tag `dynamic_output_shape`. One that only calls such an operator may lack
  /// it.
  bool sizesDependOnData = false;
  std::vector<Kind> returns = {};
  /// As PyTorch prints it: "aten::t(Tensor(a) self) -> Tensor(a)".
  std::string signature = {};
  /// False for an overload that only an accelerator implements, such as `mm.dtype`.
  bool hasCpuKernel = true;
};

struct CallOptions {
  /// The dtype of an enabled CPU autocast region.
  std::optional<DType> autocast;
  /// The call fails rather than allocate a larger block.
  uint64_t mostBytes = limits::kRunBytes;
  /// New memory is zeroed, so that no result depends on what was there before.
  bool zeroesMemory = false;
  /// As `torch.set_default_dtype` sets it.
  DType defaultDType = DType::Float32;
};

/// What a call throws when it would pass CallOptions::mostBytes.
class TooLarge : public Error {
 public:
  explicit TooLarge(const std::string& cause) : Error(ErrorKind::Input, cause) {}
};

/// What a call throws when the CPU has no kernel for it, whatever is in its arguments.
class NoKernel : public Error {
 public:
  explicit NoKernel(const std::string& cause) : Error(ErrorKind::Input, cause) {}
};

/// Knows and runs operators, always on the CPU and without gradients.
class Backend {
 public:
  /// One per parameter, or fewer; nothing where the default applies.
  using Arguments = std::vector<std::optional<Datum>>;

  /// Anything that apply() can pass: a datum, a tensor, a literal or a list.
  struct Given {
    Given(Datum given) : datum(std::move(given)) {}
    Given(const Dims& numbers) : datum(Datum::of(numbers)) {}
    template <std::convertible_to<decltype(Datum::content)> Kind>
    Given(Kind content) : datum{std::move(content)} {}

    Datum datum;
  };

  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// For a name such as "aten.add.Tensor"; null if it is not one that we can run.
  virtual const OperatorSchema* schema(const std::string& op) = 0;
  /// One datum per return value. A view shares its base's Storage, and a written argument is
  /// written in place. Throws an input error if the operator fails.
  virtual std::vector<Datum> call(const OperatorSchema& schema, const Arguments& arguments,
                                  const CallOptions& options) = 0;
  /// Like call(), but without reading a byte of the arguments. Nothing unless all results turn out
  /// to be views.
  virtual std::optional<std::vector<Datum>> callView(const OperatorSchema& schema,
                                                     const Arguments& arguments) = 0;
  virtual void seed(uint64_t seed) = 0;
  virtual void setThreads(int count) = 0;
  /// Makes the operators that `load` registers available, and returns how many they are.
  virtual size_t admitOperators(FunctionRef<void()> load) = 0;
  /// The same as call() with a meta kernel, which reads no bytes and gives tensors whose bytes must
  /// not be read. Nothing if there is no such kernel, or if it refuses the arguments.
  virtual std::optional<std::vector<Datum>> callMeta(const OperatorSchema& schema,
                                                     const Arguments& arguments) = 0;
  /// The names that schema() knows.
  virtual std::vector<std::string> operatorNames() = 0;
  /// How many threads a call may compute on.
  virtual int threads() const = 0;

  /// Calls `op` by name, with default options, and returns its first result. The overload "default"
  /// may be left out: `apply("aten.sum", {apply("aten.mul.Tensor", {x, 0.5})})`.
  Datum apply(const std::string& op, std::initializer_list<Given> arguments);
  /// The tensor in a form whose bytes are its elements: not sparse, and with any lazy conjugation
  /// or negation carried out.
  Tensor resolved(const Tensor& tensor);
  /// A cast that keeps the strides, and copies only if it has to.
  Datum cast(const Datum& tensor, DType dtype);
};

/// The LibTorch back end. The first call loads it, from beside this library or from the file that
/// PT2OPT_BACKEND names.
Backend& libTorch();
/// Starts to load LibTorch on another thread, and returns whether that is still under way.
bool preloadLibTorch();

std::string_view version();
/// The version of the LibTorch that libTorch() loads. Asking does not load it.
std::string_view libTorchVersion();

}  // namespace pt2opt
