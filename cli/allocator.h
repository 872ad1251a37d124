#pragma once

namespace pt2opt::cli {

/// For a command that calls a program again and again. Tensors come from the C library, which by
/// default gives large blocks back at once, so that the next call has to fault them in anew.
void keepFreedTensorMemory();

}  // namespace pt2opt::cli
