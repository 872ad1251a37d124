#pragma once

#include <cstdint>

#include "measure/example.h"

namespace pt2opt {

/// The memory that the results of a program's calls take when it runs on its example.
///
/// It follows the interpreter, and eager PyTorch: a view or a write in place takes none, and a
/// storage is freed after the last use of any value on it. It needs no LibTorch, so it goes by the
/// traits of operators and the recorded strides. What a kernel needs while it runs is not included.
/// Nor are the floats around an integer kernel, which only PyTorch's simulation of it holds.
struct ActivationMemory {
  static ActivationMemory of(const Program& program, const Example& example);
  /// The same for an NPU that holds each activation as integers, the inputs too, at the sizes of
  /// npu_memory.h. Constants lie elsewhere, and an activation function or a norm writes over an
  /// operand that nothing else needs.
  static ActivationMemory inIntegers(const Program& program, const Example& example);

  int64_t peakBytes = 0;
  /// The call that first reaches the peak; null if none allocates anything.
  const Node* peakCall = nullptr;
  /// What each call allocates, each time that it runs.
  IdMap<Node, int64_t> newBytes;
};

}  // namespace pt2opt
