#pragma once

#include <memory>

#include "runtime/accelerator.h"

namespace headrace::cuda {

// `has_peers` says whether the machine has other GPUs, whose memory a copy may name.
std::unique_ptr<Stream> make_stream(int ordinal, bool has_peers);
std::unique_ptr<Event> make_event(int ordinal);
std::unique_ptr<Event> make_timed_event(int ordinal);

}  // namespace headrace::cuda
