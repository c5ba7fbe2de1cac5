#include "cpu/packed_weights.h"

#include "core/memory.h"

namespace headrace::cpu {

std::shared_ptr<const void> PackedForm::get(const Routine& routine, const void* weights, std::uint64_t version,
                                            Workers workers) {
  const std::lock_guard lock(mutex_);
  if (version == 0 || version != version_) {
    // A new block, since a run that began earlier may still be reading the old one.
    std::shared_ptr<void> data = allocate_host(routine.packing().bytes);
    routine.pack(weights, data.get(), workers);
    data_ = std::move(data);
    version_ = version;
  }
  return data_;
}

std::shared_ptr<PackedForm> PackedWeights::find(const void* weights, const ir::Extents& layout) {
  const std::lock_guard lock(mutex_);
  if (forms_.size() >= sweep_at_) {
    std::erase_if(forms_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * forms_.size() + 64;
  }
  std::weak_ptr<PackedForm>& entry = forms_[{weights, layout}];
  std::shared_ptr<PackedForm> form = entry.lock();
  if (!form) entry = form = std::make_shared<PackedForm>();
  return form;
}

std::shared_ptr<PackedWeights> make_packed_weights() { return std::make_shared<PackedWeights>(); }

ir::Extents layout_of(const ir::Access& weights, ir::KernelKind kind, const Packing& packing) {
  ir::Extents layout{static_cast<int>(kind), static_cast<int>(weights.dtype), weights.offset, packing.bytes,
                     std::ssize(weights.shape)};
  for (const ir::Extents* part : {&weights.shape, &weights.strides, &packing.key})
    layout.insert(layout.end(), part->begin(), part->end());
  return layout;
}

}  // namespace headrace::cpu
