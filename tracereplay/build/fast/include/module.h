// The names by which a source reaches binding.h. Only one that asked for pybind11 gets them.
#pragma once

namespace torch {
template <class Callable>
tracereplay::Function wrap_pybind_function(Callable callable) {
  return tracereplay::erased(+callable, true);
}
}  // namespace torch

#define TRACEREPLAY_MODULE(name, variable)                                                 \
  static void tracereplay_fill_module(tracereplay::Module&);                               \
  extern "C" __attribute__((visibility("default"))) tracereplay::Object* PyInit_##name() { \
    return tracereplay::create_module(#name, tracereplay_fill_module);                     \
  }                                                                                        \
  static void tracereplay_fill_module(tracereplay::Module& variable)

#define PYBIND11_MODULE(name, variable) TRACEREPLAY_MODULE(name, variable)
