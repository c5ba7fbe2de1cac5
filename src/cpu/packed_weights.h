#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "cpu/executable.h"
#include "cpu/routine.h"

namespace headrace::cpu {

// One packed form of the weights at one address.
class PackedForm {
 public:
  // Packs them again if `version` is not the one that was packed. Version 0 is never trusted.
  std::shared_ptr<const void> get(const Routine& routine, const void* weights, std::uint64_t version, Workers workers);

 private:
  std::mutex mutex_;
  std::uint64_t version_ = 0;
  std::shared_ptr<void> data_;
};

class PackedWeights {
 public:
  // The form lasts as long as an executable holds it.
  std::shared_ptr<PackedForm> find(const void* weights, const ir::Extents& layout);

 private:
  std::mutex mutex_;
  std::map<std::pair<const void*, ir::Extents>, std::weak_ptr<PackedForm>> forms_;
  std::size_t sweep_at_ = 0;
};

// All that tells two packed forms of one buffer apart.
ir::Extents layout_of(const ir::Access& weights, ir::KernelKind kind, const Packing& packing);

}  // namespace headrace::cpu
