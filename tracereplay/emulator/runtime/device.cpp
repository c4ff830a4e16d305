// The device's state, and the calls by which Python steers it.

#include "device.h"

#include <algorithm>
#include <cstdlib>

#include "memory.h"

namespace emulator {

// Never destroyed: libraries call into CUDA while the process exits.
Device& device() {
  static Device& only = *new Device;
  return only;
}

void abstain(const std::string& reason) {
  if (device().settings.abstain) device().settings.abstain(reason.c_str());
  std::abort();
}

void before_host_reads() {
  if (device().skipping) abstain("it takes more time than emulation is given (see --timeout)");
}

StreamOrder::Handle handle_of(cudaStream_t stream) {
  bool is_default = !stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
  return is_default || stream->is_blocking ? nullptr : stream;
}

Symbol& symbol_at(const void* address) {
  auto found = device().symbols.find(address);
  if (found == device().symbols.end()) abstain("it uses device code that it did not build with load_inline");
  return found->second;
}

const Kernel& kernel_of(Symbol& symbol) {
  if (!symbol.kernel)
    symbol.kernel = parse_kernel(device().settings.link_kernel(symbol.module, symbol.name.c_str()));
  return *symbol.kernel;
}

size_t max_dynamic_shared_bytes(Symbol& symbol) {
  return symbol.opted_shared_bytes.value_or(
      kSharedWithoutOptIn - std::min(kSharedWithoutOptIn, kernel_of(symbol).static_shared_bytes));
}

// Registers are handed out eight at a time, and to four warps at a time.
unsigned max_threads(const Kernel& kernel) {
  unsigned by_registers = kRegistersPerBlock / std::max(8u, (kernel.registers + 7) / 8 * 8) / 128 * 128;
  return std::min({kMaxThreads, by_registers, kernel.max_threads ? kernel.max_threads : kMaxThreads});
}

EXPORT void emulator_configure(const Settings* settings) { device().settings = *settings; }

EXPORT void emulator_set_loading_module(int module) { device().loading_module = module; }

EXPORT void emulator_begin_step(int order, double seconds) {
  device().order = static_cast<Order>(order);
  device().seconds_left = seconds;
}

EXPORT void emulator_spend(double seconds) { device().skipping |= (device().seconds_left -= seconds) < 0; }

EXPORT double emulator_now() { return std::chrono::duration<double>(Clock::now().time_since_epoch()).count(); }

void spend_since(Clock::time_point start) {
  emulator_spend(std::chrono::duration<double>(Clock::now() - start).count());
}

EXPORT int emulator_is_skipping() { return device().skipping; }

EXPORT void emulator_before_host_reads() { before_host_reads(); }

EXPORT void* emulator_host_address(uint64_t address) {
  std::byte* found = memory::find(address, 0);
  return found ? found : memory::find_on_host(address, 0);
}

EXPORT int emulator_status() { return device().fault; }

// Tab-separated: the kind of stop, the module, the kernel, the line and the message.
EXPORT const char* emulator_fault() { return device().fault_record.c_str(); }

// In the form of worker/launch_recorder.cpp's records.
EXPORT const char* drain_launches() {
  static std::string drained;
  drained.clear();
  for (const auto& [launch, count] : device().launches)
    drained += std::to_string(count) + '\t' + launch + '\n';
  device().launches.clear();
  return drained.c_str();
}

EXPORT const char* unjoined_launches(cudaStream_t stream) {
  return device().streams.unjoined(handle_of(stream));
}

}  // namespace emulator
