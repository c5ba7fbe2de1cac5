#include "cuda/stream.h"

#include "cuda/calls.h"

namespace headrace::cuda {
namespace {

class CudaEvent final : public Event {
 public:
  CudaEvent(int ordinal, unsigned flags) {
    const DeviceScope scope(ordinal);
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, flags), "create an event");
    event_.reset(event);
  }

  bool is_done() override {
    const cudaError_t status = cudaEventQuery(event_.get());
    if (status != cudaErrorNotReady) check(status, "finish work on the GPU");
    ignore(status);
    return status == cudaSuccess;
  }

  void synchronize() override { check(cudaEventSynchronize(event_.get()), "finish work on the GPU"); }

  std::int64_t nanos_since(Event& earlier) override {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, handle_of(earlier), event_.get()), "read the GPU's clock");
    return static_cast<std::int64_t>(milliseconds * 1e6);
  }

  static cudaEvent_t handle_of(Event& event) { return static_cast<CudaEvent&>(event).event_.get(); }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

class CudaRecording final : public Recording {
 public:
  CudaRecording(int ordinal, cudaGraph_t graph) : ordinal_(ordinal) {
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph, 0), "instantiate a graph");
    executable_.reset(executable);
  }

  void replay(Stream& stream) override {
    const DeviceScope scope(ordinal_);
    check(cudaGraphLaunch(executable_.get(), handle_of(stream)), "launch a graph");
  }

 private:
  int ordinal_;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

// The GPU that holds the memory, or -1.
int owner_of(const void* memory) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, memory), "locate memory");
  return attributes.type == cudaMemoryTypeDevice ? attributes.device : -1;
}

class CudaStream final : public Stream {
 public:
  CudaStream(int ordinal, bool has_peers) : ordinal_(ordinal), has_peers_(has_peers) {
    const DeviceScope scope(ordinal);
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    stream_.reset(stream);
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes == 0) return;
    const DeviceScope scope(ordinal_);
    // A pool's memory is mapped on its own GPU alone, so a copy between two of them has to name both.
    const int target = has_peers_ ? owner_of(to) : -1, source = target >= 0 ? owner_of(from) : -1;
    if (source >= 0 && source != target) {
      check(cudaMemcpyPeerAsync(to, target, from, source, bytes, stream_.get()), "copy between GPUs");
    } else {
      check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()), "copy memory");
    }
  }

  void zero(void* device_memory, std::size_t bytes) override {
    if (bytes == 0) return;
    const DeviceScope scope(ordinal_);
    check(cudaMemsetAsync(device_memory, 0, bytes, stream_.get()), "clear memory");
  }

  void record(Event& event) override {
    const DeviceScope scope(ordinal_);
    check(cudaEventRecord(CudaEvent::handle_of(event), stream_.get()), "record an event");
  }

  void wait(Event& event) override {
    const DeviceScope scope(ordinal_);
    check(cudaStreamWaitEvent(stream_.get(), CudaEvent::handle_of(event), cudaEventWaitDefault), "wait for an event");
  }

  void synchronize() override {
    const DeviceScope scope(ordinal_);
    check(cudaStreamSynchronize(stream_.get()), "finish work on the GPU");
  }

  void begin_capture() override {
    const DeviceScope scope(ordinal_);
    // In the global mode, a capture would forbid other threads to allocate.
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal), "begin a capture");
  }

  std::unique_ptr<Recording> end_capture() override {
    const DeviceScope scope(ordinal_);
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(stream_.get(), &graph), "capture a graph");
    const Owned<cudaGraph_t, cudaGraphDestroy> owner(graph);
    return std::make_unique<CudaRecording>(ordinal_, graph);
  }

  void* native_handle() override { return stream_.get(); }

 private:
  int ordinal_;
  bool has_peers_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
};

}  // namespace

std::unique_ptr<Stream> make_stream(int ordinal, bool has_peers) {
  return std::make_unique<CudaStream>(ordinal, has_peers);
}

std::unique_ptr<Event> make_event(int ordinal) { return std::make_unique<CudaEvent>(ordinal, cudaEventDisableTiming); }

std::unique_ptr<Event> make_timed_event(int ordinal) { return std::make_unique<CudaEvent>(ordinal, cudaEventDefault); }

}  // namespace headrace::cuda
