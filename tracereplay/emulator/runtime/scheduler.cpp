#include "scheduler.h"

#include <algorithm>
#include <cfenv>

#include "memory.h"

namespace emulator {
namespace {

constexpr int kTurnBranches = 1 << 14;  // a warp that spins must let the others run
constexpr int kLapsCompared = 64;
constexpr int kRoundingModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
constexpr Extent kInterleavedBlocks = {4, 2, 2};
constexpr int kRoundsPerReading = 4;  // reading the clock is a system call
constexpr auto kEnoughToProject = std::chrono::milliseconds(300);

// One turn of a warp. The lanes that are furthest behind run together, until they catch up with others.
class Turn {
 public:
  Turn(Warp& warp, bool yields_at_stores)
      : warp_(warp), code_(warp.block->kernel->code.data()), yields_at_stores_(yields_at_stores) {}

  void take() {
    try {
      while (choose_lanes() && run_lanes()) {
      }
    } catch (Stop& stop) {
      stop.line = code_[place_].line;
      if (stop.lane < 0) stop.lane = std::countr_zero(lanes_);
      throw;
    }
  }

 private:
  Mask standing_at(uint32_t place) const {
    Mask lanes = 0;
    for (int lane = 0; lane < kLanes; ++lane) lanes |= Mask{warp_.place[lane] == place} << lane;
    return lanes & warp_.alive & ~warp_.at_barrier;
  }

  uint32_t least_place(Mask lanes) const {
    uint32_t least = UINT32_MAX;
    for (int lane = 0; lane < kLanes; ++lane)
      least = std::min(least, warp_.place[lane] | ((lanes >> lane & 1) - 1));
    return least;
  }

  void move(Mask lanes, uint32_t place) {
    for (int lane = 0; lane < kLanes; ++lane)
      warp_.place[lane] = lanes >> lane & 1 ? place : warp_.place[lane];
  }

  bool choose_lanes() {
    if (!(warp_.alive & ~warp_.at_barrier & ~warp_.at_warp_sync) && warp_.at_warp_sync) resolve_warp_syncs();
    Mask ready = warp_.alive & ~warp_.at_barrier & ~warp_.at_warp_sync;
    if (!ready) return false;
    place_ = least_place(ready);
    lanes_ = standing_at(place_);
    warp_.at_warp_sync &= ~lanes_;
    next_place_ = least_place(ready & ~lanes_);
    return true;
  }

  Mask awaited(const Instruction& instruction, Mask lanes) const {
    Mask members = 0;
    const Plane& named = warp_.planes[instruction.operand[instruction.count - 1]];
    for (int lane = 0; lane < kLanes; ++lane) members |= named.lane[lane] & -(lanes >> lane & 1);
    return members & warp_.alive & ~lanes;
  }

  // No lane can run. Those that were waited for have left, or meet the rest at another __syncwarp.
  void resolve_warp_syncs() {
    Mask at_syncwarp = 0, freed = 0;
    for_each_lane(warp_.at_warp_sync,
                  [&](int lane) { at_syncwarp |= Mask{!code_[warp_.place[lane]].operation.run} << lane; });
    for_each_lane(warp_.at_warp_sync, [&](int lane) {
      place_ = warp_.place[lane];
      lanes_ = standing_at(place_);
      if (!awaited(code_[place_], lanes_)) freed |= lanes_;
    });
    if (!freed) {
      freed = at_syncwarp;
      for_each_lane(freed, [&](int lane) { ++warp_.place[lane]; });
    }
    if (!freed)
      throw Stop{Stop::kUnsupported,
                 "waits for lanes of its warp that never come, which CUDA leaves undefined"};
    warp_.at_warp_sync &= ~freed;
  }

  // False ends the turn.
  bool run_lanes() {
    for (; place_ < next_place_; ++place_) {
      const Instruction& instruction = code_[place_];
      Mask lanes = instruction.guard < 0 ? lanes_ : lanes_ & warp_.where(instruction.guard);
      if (!lanes) continue;
      if (instruction.steered_by_others) warp_.lap.tries_left = 0;
      switch (instruction.operation.flow) {
        case Flow::kPlain: break;
        case Flow::kStore:
          if (!yields_at_stores_ || !has_run_) break;
          move(lanes_, place_);
          return false;
        case Flow::kWarpSync:
          if (!awaited(instruction, lanes_)) break;
          move(lanes_, place_);
          warp_.at_warp_sync |= lanes_;
          return true;
        case Flow::kBranch: {
          bool goes_on = instruction.immediate > place_ || note_lap(lanes);
          if (goes_on && lanes == lanes_) {
            place_ = instruction.immediate - 1;
            continue;
          }
          move(lanes_, place_ + 1);
          move(lanes, instruction.immediate);
          return goes_on;
        }
        case Flow::kBarrier:
          move(lanes_, place_ + 1);
          warp_.at_barrier |= lanes;
          return true;
        case Flow::kExit:
          move(lanes_, place_ + 1);
          warp_.alive &= ~lanes;
          return true;
      }
      execute(instruction, lanes);
    }
    move(lanes_, place_);
    return true;
  }

  void execute(const Instruction& instruction, Mask lanes) {
    has_run_ = true;
    if (!instruction.operation.run) return;
    if (instruction.rounding) std::fesetround(kRoundingModes[instruction.rounding]);
    instruction.operation.run(warp_, instruction, lanes);
    if (instruction.rounding) std::fesetround(FE_TONEAREST);
  }

  // A loop cannot end if all that its branches depend on is as it was. False when the turn is up.
  bool note_lap(Mask lanes) {
    auto& lap = warp_.lap;
    const auto& steering = warp_.block->kernel->steering;
    if (lap.tries_left && lap.place == place_ && lap.lanes == lanes) {
      --lap.tries_left;
      auto same = [&](uint32_t plane, const Plane& was) {
        return !std::memcmp(&warp_.planes[plane], &was, sizeof was);
      };
      if (std::equal(steering.begin(), steering.end(), lap.planes.begin(), same))
        throw Stop{Stop::kEndless, "is in a loop that can never end", std::countr_zero(lanes)};
    }
    if (++warp_.branches < kTurnBranches) return true;
    warp_.branches = 0;
    lap = {{}, place_, lanes, kLapsCompared};
    for (uint32_t plane : steering) lap.planes.push_back(warp_.planes[plane]);
    return false;
  }

  Warp& warp_;
  const Instruction* code_;
  bool yields_at_stores_, has_run_ = false;
  uint32_t place_ = 0, next_place_ = 0;
  Mask lanes_ = 0;
};

void fill(Warp& warp, uint32_t plane, uint32_t value) { std::fill_n(warp.planes[plane].lane, kLanes, value); }

// Sets up what is the same in every block of the grid.
void prepare(Block& block, Grid& grid) {
  const Kernel& kernel = *grid.kernel;
  auto [x, y, z] = grid.threads;
  block = {&kernel, &grid.parameters, {}, std::vector<Warp>((x * y * z + kLanes - 1) / kLanes)};
  for (uint32_t index = 0; index < block.warps.size(); ++index) {
    Warp& warp = block.warps[index];
    warp.block = &block;
    warp.planes.resize(kernel.planes);
    warp.local.assign(kLanes * kernel.local_bytes, memory::kPoison);
    for (auto [plane, value] : kernel.constants) fill(warp, plane, value);
    for (auto [plane, offset, bytes] : kernel.arguments) {
      uint32_t value = 0;
      std::memcpy(&value, grid.parameters.data() + offset, bytes);
      fill(warp, plane, value);
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      uint32_t thread = index * kLanes + lane;
      Extent position = {thread % x, thread / x % y, thread / (x * y)};
      for (int axis = 0; axis < 3; ++axis) warp.set(kThreadIndex + axis, lane, position[axis]);
      warp.set(kLane, lane, lane);
    }
    for (int axis = 0; axis < 3; ++axis) {
      fill(warp, kBlockSize + axis, grid.threads[axis]);
      fill(warp, kGridSize + axis, grid.blocks[axis]);
    }
    fill(warp, kWarp, index);
    fill(warp, kDynamicShared, grid.dynamic_shared_bytes);
  }
}

void start(Block& block, const Grid& grid, Extent index) {
  block.shared.assign(grid.kernel->static_shared_bytes + grid.dynamic_shared_bytes, memory::kPoison);
  uint32_t left = grid.threads[0] * grid.threads[1] * grid.threads[2];
  for (Warp& warp : block.warps) {
    warp.alive = left >= kLanes ? ~Mask{0} : (Mask{1} << left) - 1;
    left -= kLanes;
    warp.lap.tries_left = warp.branches = 0;
    std::fill_n(warp.place, kLanes, 0);
    for (int axis = 0; axis < 3; ++axis) fill(warp, kBlockIndex + axis, index[axis]);
  }
}

// A barrier with operands is a vote: they are the number of threads that said yes, and each one's say.
void release_barrier(Block& block) {
  auto for_each_voter = [&](auto visit) {
    for (Warp& warp : block.warps)
      for_each_lane(warp.at_barrier, [&](int lane) {
        const Instruction& barrier = block.kernel->code[warp.place[lane] - 1];
        if (barrier.count) visit(warp, barrier, lane);
      });
  };
  auto first =
      std::find_if(block.warps.begin(), block.warps.end(), [](Warp& warp) { return warp.at_barrier; });
  if (block.kernel->code[first->place[std::countr_zero(first->at_barrier)] - 1].count) {
    uint32_t votes = 0;
    for_each_voter([&](Warp& warp, auto& barrier, int lane) {
      votes += warp.get<uint32_t>(barrier.operand[1], lane) & 1;
    });
    for_each_voter([&](Warp& warp, auto& barrier, int lane) { warp.set(barrier.operand[0], lane, votes); });
  }
  for (Warp& warp : block.warps) warp.at_barrier = 0;
}

std::string position(const Warp& warp, Special first, int lane) {
  auto axis = [&](int index) { return std::to_string(warp.get<uint32_t>(first + index, lane)); };
  return "(" + axis(0) + ", " + axis(1) + ", " + axis(2) + ")";
}

// Gives each warp a turn. False once the block has finished.
bool advance(Block& block, Order order) {
  Mask alive = 0, running = 0;
  for (size_t turn = 0; turn < block.warps.size(); ++turn) {
    Warp& warp = block.warps[order == Order::kBackward ? block.warps.size() - 1 - turn : turn];
    try {
      Turn(warp, order == Order::kInterleaved).take();
    } catch (Stop& stop) {
      if (stop.kind != Stop::kUnsupported)
        stop.message = "thread " + position(warp, kThreadIndex, stop.lane) + " of block " +
                       position(warp, kBlockIndex, stop.lane) + " " + stop.message;
      throw;
    }
    alive |= warp.alive;
    running |= warp.alive & ~warp.at_barrier;
  }
  if (alive && !running) release_barrier(block);
  return alive;
}

Extent unflattened(uint64_t index, Extent extent) {
  return {uint32_t(index % extent[0]), uint32_t(index / extent[0] % extent[1]),
          uint32_t(index / extent[0] / extent[1])};
}

uint64_t volume(Extent extent) { return uint64_t{extent[0]} * extent[1] * extent[2]; }

}  // namespace

void run(Grid& grid) {
  // Blocks run a tile at a time. Neighbours along any axis may share an output, so a tile spans all three.
  Extent tile = {1, 1, 1}, tiles;
  for (int axis = 0; axis < 3; ++axis) {
    if (grid.order == Order::kInterleaved) tile[axis] = std::min(kInterleavedBlocks[axis], grid.blocks[axis]);
    tiles[axis] = (grid.blocks[axis] + tile[axis] - 1) / tile[axis];
  }
  std::vector<Block> blocks(volume(tile));
  for (Block& block : blocks) prepare(block, grid);

  const auto started = Clock::now();
  const uint64_t total = volume(tiles);
  uint64_t rounds = 0;
  for (uint64_t done = 0; done < total; ++done) {
    Extent corner = unflattened(grid.order == Order::kBackward ? total - 1 - done : done, tiles);
    for (size_t at = 0; at < blocks.size(); ++at) {
      Extent index = unflattened(at, tile);
      for (int axis = 0; axis < 3; ++axis) index[axis] += corner[axis] * tile[axis];
      if (index[0] < grid.blocks[0] && index[1] < grid.blocks[1] && index[2] < grid.blocks[2])
        start(blocks[at], grid, index);
    }
    for (bool running = true; running;) {
      running = false;
      for (Block& block : blocks) running |= advance(block, grid.order);
      if (++rounds % kRoundsPerReading) continue;
      // Give up as soon as the pace shows that the deadline will be missed.
      auto now = Clock::now();
      bool too_slow = done && now - started > kEnoughToProject &&
                      (now - started) * (double(total) / (done + 1)) > grid.deadline - started;
      if (too_slow || now > grid.deadline) throw Stop{Stop::kOutOfTime, ""};
    }
  }
}

}  // namespace emulator
