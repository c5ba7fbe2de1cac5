#include "runtime/segment_cache.h"

#include "core/fail.h"
#include "headrace/session.h"
#include "runtime/environment.h"
#include "runtime/frame.h"

namespace headrace::runtime {
namespace {

constexpr std::size_t kCompilationLimit = 32;
constexpr std::size_t kBindingLimit = 256;

}  // namespace

SegmentCache::SegmentCache(std::shared_ptr<const Segment> segment, Environment& environment)
    : segment_(std::move(segment)),
      environment_(environment),
      gpu_(segment_->location == kHost ? nullptr : &environment.devices.gpu(segment_->location)),
      bindings_(kBindingLimit) {}

std::shared_ptr<const Binding> SegmentCache::bind(const Key& key, const Frame& frame, RunMetadata* metadata) {
  const std::lock_guard lock(mutex_);
  if (auto known = bindings_.find(key)) return known;
  auto binding = std::make_shared<Binding>();
  binding->key = key;
  ir::Program program = specialize(frame, *binding, metadata);
  if (gpu_ != nullptr) {
    binding->on_gpu = std::make_shared<GpuExecutable>(*gpu_, std::move(program), environment_.passes);
    binding->program = &binding->on_gpu->program();
  } else {
    binding->on_cpu = std::make_unique<cpu::Executable>(std::move(program), environment_.passes, environment_.weights,
                                                        environment_.workers);
    binding->program = &binding->on_cpu->program();
  }
  if (metadata != nullptr) ++metadata->bindings;
  bindings_.insert(key, binding);
  return binding;
}

ir::Program SegmentCache::specialize(const Frame& frame, Binding& binding, RunMetadata* metadata) {
  Key signature, symbols;
  for (const Segment::Input& input : segment_->inputs) {
    const Tensor& tensor = frame.tensor(input.slot);
    signature.push_back(tensor.has_value() ? tensor.rank() : -1);
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      (Segment::is_symbolic(input, tensor.rank(), axis) ? symbols : signature).push_back(tensor.shape()[axis]);
    }
    if (input.use == Use::kStatic && tensor.has_value()) append_integers(tensor, symbols);
  }
  for (const Segment::Access& variable : segment_->variables) {
    const Tensor& tensor = variable.state->value;
    signature.push_back(tensor.has_value() ? tensor.rank() : -1);
    signature.insert(signature.end(), tensor.shape().begin(), tensor.shape().end());
  }

  for (auto entry = compilations_.begin(); entry != compilations_.end(); ++entry) {
    if ((*entry)->signature != signature) continue;
    if (std::optional<ir::Program> program = (*entry)->compilation.bind(symbols)) {
      binding.compiled = *entry;
      std::rotate(compilations_.begin(), entry, entry + 1);
      return std::move(*program);
    }
  }

  auto compiled = std::make_shared<CompiledSegment>();
  compiled->signature = std::move(signature);
  lower_segment(*segment_, frame, *compiled);
  const ir::Target target = gpu_ != nullptr ? gpu_->accelerator().target() : ir::Target{};
  compiled->compilation.finish(target, environment_.passes, cpu::evaluator(environment_.workers));
  std::optional<ir::Program> program = compiled->compilation.bind(symbols);
  if (!program) fail(Code::kInternal, "a segment does not accept the sizes that it was compiled for");
  if (metadata != nullptr) ++metadata->compilations;
  if (compilations_.size() == kCompilationLimit) compilations_.pop_back();
  compilations_.insert(compilations_.begin(), compiled);
  binding.compiled = std::move(compiled);
  return std::move(*program);
}

}  // namespace headrace::runtime
