#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "headrace/operand.h"

// Random tensors. With the same seeds they follow TensorFlow's Philox streams.
namespace headrace {

using Seed = std::optional<std::int64_t>;

inline void set_random_seed(Seed seed) { default_graph().set_seed(seed); }
// The "seed" and "seed2" attributes of the graph's next op. Two zeros ask for a different stream in every session.
std::pair<std::int64_t, std::int64_t> random_seeds(Seed op_seed, const Graph& graph = default_graph());

// In [minval, maxval). For floats maxval defaults to 1.
Output random_uniform(const Operand& shape, const Operand& minval = 0, const Operand& maxval = {},
                      DType dtype = DType::kFloat32, Seed seed = {}, std::string_view name = {});
Output random_normal(const Operand& shape, const Operand& mean = 0, const Operand& stddev = 1,
                     DType dtype = DType::kFloat32, Seed seed = {}, std::string_view name = {});
// Samples beyond two deviations are drawn again.
Output truncated_normal(const Operand& shape, const Operand& mean = 0, const Operand& stddev = 1,
                        DType dtype = DType::kFloat32, Seed seed = {}, std::string_view name = {});

}  // namespace headrace
