#include "core/philox.h"
#include "cuda/recipes/writer.h"

namespace headrace::cuda {

void write_random(RecipeWriter& out, const ir::Kernel& kernel) {
  const ir::Access& result = kernel.outputs[0];
  const std::string function = kernel.kind() == ir::KernelKind::kRandomBits
                                   ? "random_bits"
                                   : instance("truncated_normal", {type_name(result.dtype)});
  const std::int64_t samples = divide_up(result.count() * ir::element_bytes(result.dtype), sizeof(philox::Sample));
  out.call("random", function, samples, {kernel.inputs[0], result, result.count()});
}

}  // namespace headrace::cuda
