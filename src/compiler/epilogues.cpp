#include <algorithm>

#include "compiler/schedule.h"

namespace headrace::ir {
namespace {

// Restates an access as [rows, columns], if both are evenly spaced.
bool to_matrix(Access& access, std::int64_t rows, std::int64_t columns) {
  Extents strides{0, 0};
  std::int64_t covered = 1;  // Elements in the axes seen so far, from the last.
  for (std::size_t axis = access.shape.size(); axis-- > 0;) {
    const std::int64_t extent = access.shape[axis], stride = access.strides[axis];
    if (extent == 1) continue;
    if (covered < columns) {
      if (covered == 1) strides[1] = stride;
      if (stride != strides[1] * covered) return false;
      if (covered * extent > columns) strides[0] = strides[1] * columns;
    } else {
      if (covered == columns) strides[0] = stride;
      if (covered % columns != 0 || stride != strides[0] * (covered / columns)) return false;
    }
    covered *= extent;
  }
  access.shape = {rows, columns};
  access.strides = strides;
  return true;
}

std::optional<Step> joined(const Kernel& product, Kernel region, int input) {
  const Access& result = product.outputs[0];
  if (!region.inputs[input].is_dense() || region.inputs[input].count() != result.count()) return std::nullopt;
  bool fits = true;
  const std::int64_t columns = result.shape.back();
  for_each_access(region, [&](Access& access) { fits = fits && to_matrix(access, result.count() / columns, columns); });
  for (const Access& written : region.outputs) {
    for (const Access& read : product.inputs) fits = fits && read.buffer != written.buffer;
  }
  if (!fits) return std::nullopt;
  if (input != 0) {
    auto info = std::make_shared<KernelInfo>(*region.info);
    for (Region::Line& line : info->region.lines) {
      if (line.kind == Region::Kind::kLoad && (line.operand == 0 || line.operand == input))
        line.operand = input - line.operand;
    }
    std::swap(region.inputs[0], region.inputs[input]);
    region.info = std::move(info);
  }
  return Step{Step::Form::kEpilogue, {product, std::move(region)}};
}

// Makes an epilogue also store the product, for its other readers.
void keep_product(Step& step, int block) {
  Kernel& region = step.kernels[1];
  auto info = std::make_shared<KernelInfo>(*region.info);
  std::vector<Region::Line>& lines = info->region.lines;
  const auto load = std::find_if(lines.begin(), lines.end(), [](const Region::Line& line) {
    return line.kind == Region::Kind::kLoad && line.operand == 0;
  });
  lines.push_back({Region::Kind::kStore,
                   MapOp::kCopy,
                   load->dtype,
                   {static_cast<int>(load - lines.begin()), -1, -1},
                   static_cast<int>(region.outputs.size())});
  region.info = std::move(info);
  region.outputs.push_back(region.inputs[0]);
  region.inputs[0].buffer = step.kernels[0].outputs[0].buffer = block;
}

bool takes_epilogue(const Step& step) {
  if (step.form != Step::Form::kSingle) return false;
  const KernelKind kind = step.kernels[0].kind();
  return kind == KernelKind::kMatMul || kind == KernelKind::kConv || kind == KernelKind::kConvInputGrad;
}

}  // namespace

void attach_epilogues(Program& program, const std::function<bool(const Step&)>& accepts, const Passes& passes) {
  if (!passes.runs(Pass::kEpilogues)) return;
  std::vector<int> reads(program.buffers.size()), writer(program.buffers.size(), -1);
  std::vector<bool> read_before(program.buffers.size());
  for (const Step& step : program.steps) {
    for (const Kernel& kernel : step.kernels) {
      for (const Access& access : kernel.inputs) ++reads[access.buffer];
    }
  }
  // The product moves down to the region, so nothing between the two may have overwritten its inputs.
  const auto attach = [&](Step& step, int input) {
    const int buffer = step.kernels[0].inputs[input].buffer, source = writer[buffer];
    const auto& inputs = step.kernels[0].inputs;
    if (source < 0 || read_before[buffer] || program.buffers[buffer].storage != Storage::kTemporary ||
        !takes_epilogue(program.steps[source]) ||
        std::count_if(inputs.begin(), inputs.end(), [&](const Access& read) { return read.buffer == buffer; }) > 1) {
      return false;
    }
    const Kernel& product = program.steps[source].kernels[0];
    const auto overwritten = [&](const Access& access) { return writer[access.buffer] > source; };
    if (std::any_of(product.inputs.begin(), product.inputs.end(), overwritten)) return false;
    auto both = joined(product, step.kernels[0], input);
    if (!both || !accepts(*both)) return false;
    step = std::move(*both);
    program.steps[source].kernels.clear();
    if (reads[buffer] == 1) {
      program.buffers[buffer].storage = Storage::kUnused;
    } else {
      keep_product(step, static_cast<int>(program.buffers.size()));
      program.buffers.push_back({Storage::kUnused});
      writer.push_back(-1);
      read_before.push_back(true);
    }
    return true;
  };
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    Step& step = program.steps[index];
    const Kernel& first = step.kernels[0];
    if (step.form == Step::Form::kSingle && first.kind() == KernelKind::kRegion && !first.info->region.reduces()) {
      for (int input = 0; input < std::ssize(step.kernels[0].inputs) && !attach(step, input);) ++input;
    }
    for (const Kernel& kernel : step.kernels) {
      for (const Access& access : kernel.outputs) writer[access.buffer] = index;
      for (const Access& access : kernel.inputs) read_before[access.buffer] = true;
    }
  }
  std::erase_if(program.steps, [](const Step& step) { return step.kernels.empty(); });
  passes.report(Pass::kEpilogues, [&] { return to_string(program); });
}

}  // namespace headrace::ir
