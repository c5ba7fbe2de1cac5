#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "headrace/graph.h"

namespace headrace {

// What an opaque kernel sees of one run of one node. On a GPU, tensors are in device memory, but for strings,
// handles and is_static inputs.
class KernelContext {
 public:
  virtual ~KernelContext() = default;

  virtual const Node& node() const = 0;
  // Never write to it. A kernel that keeps it past the run keeps a clone.
  virtual const Tensor& input(int index) const = 0;
  // Uninitialized memory on the kernel's device, for it to fill.
  virtual Tensor& allocate_output(int index, const Shape& shape) = 0;
  // The tensor is on the kernel's device, and nothing writes to it afterwards.
  virtual void set_output(int index, Tensor value) = 0;
  // On a GPU, the cudaStream_t that the kernel's work must go to; its device is the current one. Null on a CPU.
  virtual void* stream() const = 0;

  // The session's object of this name, which lives until the session closes. `make` runs if there is none yet;
  // without `make` that is a NotFound error.
  virtual std::shared_ptr<void> resource(const std::string& name,
                                         const std::function<std::shared_ptr<void>()>& make = nullptr) = 0;

  // For a kMayBlock op, in place of waiting: the op goes on after its kernel returns, until finish(). If the run is
  // cancelled, `cancel` is called, perhaps after finish(), and must see to it that finish() has been or will be called.
  virtual void defer(std::function<void()> cancel) = 0;
  // Once after defer(), from any thread. It runs no kernel, and the context ends with it.
  virtual void finish(std::exception_ptr error = nullptr) = 0;
};

// Concurrent runs may call it at the same time. Errors that it throws are attributed to the node.
using OpaqueKernel = std::function<void(KernelContext&)>;

// The types that a kernel takes, by attribute: {{"T", {DType::kFloat32}}}. An attribute that is left out may have any.
using TypeConstraints = std::map<std::string, std::vector<DType>>;

// For an op that has no lowering. `device_type` is "CPU" or "GPU". Throws AlreadyExists if a node could match both this
// kernel and an earlier one.
void register_kernel(std::string_view op, std::string_view device_type, OpaqueKernel kernel,
                     TypeConstraints types = {});
// The kernel for a node with these attributes, or null.
const OpaqueKernel* find_kernel(std::string_view op, std::string_view device_type, const Attrs& attrs);

}  // namespace headrace
