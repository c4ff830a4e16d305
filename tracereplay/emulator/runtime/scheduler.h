// Runs a grid on one CPU thread, a warp at a time.
#pragma once

#include "clock.h"
#include "warp.h"

namespace emulator {

using Extent = std::array<uint32_t, 3>;

// A GPU promises no order, so a correct kernel gives the same answer in each of these.
enum class Order {
  kForward,      // each warp runs to its next barrier, which shows a missing one
  kBackward,     // the same, from the last warp and the last block
  kInterleaved,  // several blocks take turns at every store, which shows an update that is not atomic
};

struct Grid {
  const Kernel* kernel;
  Extent blocks, threads;
  size_t dynamic_shared_bytes;
  std::vector<std::byte> parameters;
  Order order;
  Clock::time_point deadline;
};

// Throws Stop.
void run(Grid&);

}  // namespace emulator
