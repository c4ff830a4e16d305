// The state of a running block and its warps, and the means to apply a function to every lane.
#pragma once

#include <bit>
#include <cstddef>
#include <cstring>
#include <type_traits>
#include <utility>

#include "program.h"

namespace emulator {

// Ends a launch. The scheduler adds where it happened.
struct Stop {
  enum Kind { kIllegalAddress, kMisaligned, kAssert, kTrap, kEndless, kUnsupported, kOutOfTime } kind;
  std::string message;
  int lane = -1;
  int line = 0;
};

struct Block {
  const Kernel* kernel;
  std::vector<std::byte>* parameters;
  std::vector<std::byte> shared;
  std::vector<Warp> warps;
};

struct Warp {
  Block* block;
  std::vector<Plane> planes;
  std::vector<std::byte> local;  // lane after lane

  // Lanes diverge, so each has its own place. A live lane is in at most one of the waiting sets.
  uint32_t place[kLanes];
  Mask alive = 0, at_barrier = 0, at_warp_sync = 0;

  // For finding a loop that cannot end: the steering planes at an earlier backward branch.
  struct Lap {
    std::vector<Plane> planes;
    uint32_t place = 0;
    Mask lanes = 0;
    int tries_left = 0;
  } lap;
  int branches = 0;  // since then; a turn may end sooner, at a barrier

  template <class T>
  T get(uint32_t plane, int lane) const {
    uint32_t low = planes[plane].lane[lane];
    if constexpr (sizeof(T) == 8)
      return std::bit_cast<T>(uint64_t{planes[plane + 1].lane[lane]} << 32 | low);
    else if constexpr (sizeof(T) == 4)
      return std::bit_cast<T>(low);
    else
      return static_cast<T>(low);
  }

  template <class T>
  void set(uint32_t plane, int lane, T value) {
    planes[plane].lane[lane] = word(value, 0);
    if constexpr (sizeof(T) == 8) planes[plane + 1].lane[lane] = word(value, 1);
  }

  // A narrow integer is extended by its own signedness.
  template <class T>
  static uint32_t word(T value, int index) {
    if constexpr (sizeof(T) == 8)
      return static_cast<uint32_t>(std::bit_cast<uint64_t>(value) >> 32 * index);
    else if constexpr (sizeof(T) == 4)
      return std::bit_cast<uint32_t>(value);
    else
      return static_cast<uint32_t>(value);
  }

  void blend(uint32_t plane, const Plane& values, Mask lanes) {
    Plane& target = planes[plane];
    if (lanes == ~Mask{0}) {
      target = values;
      return;
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      uint32_t chosen = -(lanes >> lane & 1);
      target.lane[lane] = (values.lane[lane] & chosen) | (target.lane[lane] & ~chosen);
    }
  }

  // The lanes in which a predicate holds.
  Mask where(uint32_t plane) const {
    Mask lanes = 0;
    for (int lane = 0; lane < kLanes; ++lane) lanes |= (planes[plane].lane[lane] & 1) << lane;
    return lanes;
  }
};

template <class Visit>
inline void for_each_lane(Mask lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

// Idle lanes are computed too and then dropped, since that lets g++ use vector instructions.
template <class Function, class Result, class... Argument, size_t... Index>
void apply_to_lanes(Warp& warp, const Instruction& instruction, Mask lanes, std::index_sequence<Index...>) {
  Plane low, high;
  for (int lane = 0; lane < kLanes; ++lane) {
    Result result = Function{}(warp.get<Argument>(instruction.operand[Index + 1], lane)...);
    low.lane[lane] = Warp::word(result, 0);
    if constexpr (sizeof(Result) == 8) high.lane[lane] = Warp::word(result, 1);
  }
  warp.blend(instruction.operand[0], low, lanes);
  if constexpr (sizeof(Result) == 8) warp.blend(instruction.operand[0] + 1, high, lanes);
}

// The operation `result = function(operands...)`, with the types that the function names.
template <class Function>
Operation lanewise(Function) {
  return []<class Result, class... Argument>(Result (Function::*)(Argument...) const) {
    return Operation{[](Warp& warp, const Instruction& instruction, Mask lanes) {
      apply_to_lanes<Function, Result, Argument...>(warp, instruction, lanes,
                                                    std::index_sequence_for<Argument...>{});
    }};
  }(&Function::operator());
}

// `relations` has a bit for each outcome that makes the comparison true: <, ==, > and unordered.
template <class T>
Operation comparison() {
  return lanewise([](T a, T b, uint32_t relations) -> uint32_t {
    return (relations & ((a < b) | (a == b) << 1 | (a > b) << 2 | (a != a || b != b) << 3)) != 0;
  });
}

}  // namespace emulator
