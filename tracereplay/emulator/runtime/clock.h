// The clock by which emulation is given up as too slow.
#pragma once

#include <time.h>

#include <chrono>

namespace emulator {

// A busy machine should not change a verdict, so waiting for a core counts at a quarter.
// It must count for something, because the worker's own time limit runs by the wall.
struct Clock {
  using duration = std::chrono::nanoseconds;
  using time_point = std::chrono::time_point<Clock, duration>;

  static time_point now() {
    duration working = read(CLOCK_THREAD_CPUTIME_ID);
    return time_point(working + (read(CLOCK_MONOTONIC) - working) / 4);
  }

 private:
  static duration read(clockid_t clock) {
    timespec time;
    clock_gettime(clock, &time);
    return std::chrono::seconds(time.tv_sec) + duration(time.tv_nsec);
  }
};

}  // namespace emulator
