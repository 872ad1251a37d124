#include "edit/devices.h"

#include <fmt/format.h>

#include <algorithm>

#include "edit/autocast.h"
#include "edit/device_operators.h"
#include "edit/input_edit.h"
#include "io/pickled_tensor.h"
#include "io/saved_leaves.h"
#include "ir/ops/moves.h"

namespace pt2opt {
namespace {

bool anyDevice(const Graph& top, FunctionRef<bool(const Device&)> test) {
  bool found = false;
  forEachGraph(top, [&](const Graph& graph) {
    forEachValue(graph, [&](const Value& value) {
      found = found || (value.tensorType() != nullptr && test(value.tensorType()->device));
    });
  });
  return found;
}

/// Whether the argument names a device. PyTorch's `move_to_device_pass` writes devices as strings.
bool isDevice(const NamedArgument& named) {
  return named.argument.literal<Device>() != nullptr ||
         (named.name == "device" && named.argument.literal<std::string>() != nullptr);
}

class Mover {
 public:
  Mover(Rewriter& rewriter, Device device)
      : rewriter_(rewriter), program_(rewriter.program()), device_(std::move(device)) {}

  /// Returns what moveToDevice() does.
  std::string run() {
    InputEdit edit(rewriter_);
    forEachNode(program_.graph(), [&](Node& call) { moveCall(call); });
    rewriter_.edits().forEachType([&](Type& type) { relabel(type); });
    for (auto& [fqn, stored] : rewriter_.edits().program().state) relabel(stored);
    if (hasSamplesWithoutValues()) {
      edit.refitSamples(true);
    } else if (program_.sampleInputs) {
      rewriter_.signature().setSampleInputs(withDevice(*program_.sampleInputs, device_));
    }

    rewriter_.endPhase();
    const std::string replaced = generalizeOperators(rewriter_, Target::onDevice(device_));
    rewriter_.endPhase();
    if (hasMovedAutocast_) keepAutocastDTypes();
    if (!replaced.empty()) return replaced + " cannot be run here";
    return hasMovedAutocast_ ? "autocast can be run for the CPU alone" : "";
  }

 private:
  /// Each kind of device has its own list of the operators that autocast narrows.
  void keepAutocastDTypes() {
    if (device_.type == "cpu") {
      keepRecordedDTypes(rewriter_);
    } else {
      rewriter_.report().warn(fmt::format(
          "autocast on {} may give other dtypes than the program has on record", device_.type));
    }
  }

  void relabel(Type& type) const {
    if (auto* tensor = std::get_if<TensorType>(&type)) tensor->device = device_;
  }

  void relabel(Stored& stored) const {
    if (stored.form > Stored::Form::Subclass || stored.tensor.device.isMeta()) return;
    stored.tensor.device = device_;
    if (stored.pickled) stored.pickled = withDevice(*stored.pickled, device_);
    for (auto& [path, tensor] : stored.innerTensors) tensor.device = device_;
  }

  bool hasSamplesWithoutValues() const {
    const auto lacksValues = [](const SavedLeaf& leaf) {
      const auto* tensor = std::get_if<Tensor>(&leaf.value);
      return tensor != nullptr && !tensor->hasValues();
    };
    try {
      return program_.sampleInputs &&
             std::ranges::any_of(readSavedLeaves(*program_.sampleInputs), lacksValues);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Input) throw;
      return false;  // It holds an object of some class, whose tensors can still be relabelled.
    }
  }

  /// Has to run before the types are relabelled, since it goes by their old devices.
  void moveCall(Node& call) {
    if (call.op() == "higher_order.wrap_with_autocast") moveAutocast(call);
    if (isTransferThatMustCopy(call)) {
      // `to(other)` takes the same arguments as `type_as(other)`, and can be told to copy.
      if (call.family() == "aten.type_as") rewriter_.edits().setOperator(call, "aten.to.other");
      rewriter_.edits().setArgument(call, "copy", {Literal(true)});
    }
    rewriter_.edits().replaceLiterals(call, [&](const NamedArgument& named) {
      return isDevice(named) ? std::optional<Literal>(device_) : std::nullopt;
    });
    if (device_.type != "cpu" && buildsOnDefaultDevice(call))
      rewriter_.edits().setArgument(call, "device", {Literal(device_)});
  }

  /// Whether the call is a transfer whose copy the program depends on. Once both tensors are on one
  /// device, it would return the very tensor that it got.
  bool isTransferThatMustCopy(const Node& call) {
    if (!isTransfer(call)) return false;
    const TensorType* from = call.self()->tensorType();
    if (from->dtype != call.result()->tensorType()->dtype) return false;
    // A copy has no gaps or repeats, and a later `view` may count on that.
    if (const std::optional<Geometry> example = from->exampleGeometry();
        example && !example->isDense())
      return true;
    const AliasFacts& source = rewriter_.analysis().facts(*call.self());
    const AliasFacts& copy = rewriter_.analysis().facts(*call.result());
    return source.isWritten || copy.isWritten ||
           (copy.isReturned && (source.hasInput || source.isReturned));
  }

  /// Whether the call is a constructor, such as `ones`, that uses the CPU for lack of a device.
  bool buildsOnDefaultDevice(const Node& call) {
    bool readsTensor = false;
    call.forEachOperand(
        [&](const Value& operand) { readsTensor |= operand.tensorType() != nullptr; });
    const OperatorSchema* schema = readsTensor ? nullptr : rewriter_.backend().schema(call.op());
    return schema != nullptr && std::ranges::none_of(call.arguments(), isDevice) &&
           std::ranges::count(schema->parameters, "device", &OperatorSchema::Parameter::name) > 0;
  }

  /// A region casts only the tensors on the kind of device that it names. So one that was in force
  /// gets the new name, and one that would only now come into force is disabled.
  void moveAutocast(Node& region) {
    const auto* label = region.arguments().at(0).argument.literal<std::string>();
    const auto* isEnabled = region.arguments().at(2).argument.literal<bool>();
    if (label == nullptr || isEnabled == nullptr || region.subgraphs().empty()) return;
    const Graph& body = *region.subgraphs().front();
    const bool isInForce = anyDevice(
        body, [&](const Device& device) { return device.type == *label || device.isMeta(); });
    const bool wouldComeIntoForce = *isEnabled && !isInForce && *label == device_.type;
    hasMovedAutocast_ |= *isEnabled && isInForce && anyDevice(body, [&](const Device& old) {
      return old.type != device_.type;
    });
    hasMovedAutocast_ |= wouldComeIntoForce;
    if (isInForce) rewriter_.edits().setArgumentAt(region, 0, {Literal(device_.type)});
    if (wouldComeIntoForce) rewriter_.edits().setArgumentAt(region, 2, {Literal(false)});
  }

  Rewriter& rewriter_;
  const Program& program_;
  Device device_;

  bool hasMovedAutocast_ = false;
};

}  // namespace

bool isOnMeta(const Program& program) {
  return anyDevice(program.graph(), [](const Device& device) { return device.isMeta(); });
}

bool namesOtherDevice(const Program& program, const Device& device) {
  bool names = anyDevice(program.graph(), [&](const Device& own) { return own != device; });
  for (const auto& [fqn, stored] : program.state) {
    const Device& own = stored.tensor.device;
    names |= stored.form == Stored::Form::Tensor && own != device && !own.isMeta();
  }
  const Target target = Target::onDevice(device);
  forEachNode(program.graph(), [&](const Node& call) {
    if (target.whyNotTaken(call)) names = true;
    for (const NamedArgument& named : call.arguments()) {
      const auto* own = named.argument.literal<Device>();
      names |= own != nullptr && own->type != device.type;
    }
  });
  return names;
}

std::string moveToDevice(Rewriter& rewriter, const Device& device) {
  return Mover(rewriter, device).run();
}

}  // namespace pt2opt
