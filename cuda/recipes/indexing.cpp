#include "cuda/recipes/writer.h"

namespace headrace::cuda {

void write_gather(RecipeWriter& out, const ir::Kernel& kernel) {
  const ir::Access &table = kernel.inputs[0], &indices = kernel.inputs[1], &result = kernel.outputs[0];
  out.call("indexing", instance("gather", {type_name(table.dtype), type_name(indices.dtype)}), result.count(),
           {table, indices, result, table.shape[0], table.shape[1], indices.count(), table.shape[2], Word::kFault,
            Word::kFaultSource});
}

void write_scatter(RecipeWriter& out, const ir::Kernel& kernel) {
  const ir::Access &indices = kernel.inputs[0], &updates = kernel.inputs[1], &table = kernel.outputs[0];
  const std::int64_t count = indices.count();
  if (count == 0) return;
  const std::string index_type = type_name(indices.dtype);
  out.call("indexing", instance("report_first_bad_index", {index_type}), kBlockThreads,
           {indices, count, table.shape[0], Word::kFault, Word::kFaultSource});
  if (updates.count() == 0) return;
  const ir::Access order = out.temporary(DType::kInt32, {count});
  write_sort(out, ir::MapOp::kMin, indices, order);
  const std::string op = kernel.info->op == ir::MapOp::kCopy ? "Overwrite" : op_name(kernel.info->op);
  out.call("indexing", instance("scatter", {type_name(table.dtype), index_type, op}), updates.count(),
           {indices, order, updates, table, table.shape[0], count, table.shape[1], Word::kFault});
}

void write_check(RecipeWriter& out, const ir::Kernel& kernel) {
  out.call("indexing", "check", 1, {kernel.inputs[0], Word::kFault, Word::kFaultSource});
}

}  // namespace headrace::cuda
