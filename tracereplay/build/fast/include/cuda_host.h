// What nvcc gives the host code of a .cu file, for compiling that code with g++ instead.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>
#include <math.h>
#include <stdlib.h>

// k<<<c>>>(a) is rewritten to push c and call k's stub, as nvcc itself does.
extern "C" unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes = 0,
                                                CUstream_st* stream = nullptr);

// Stands in for the body of a __device__ method, and fails the compile if host code calls one.
[[noreturn]] void tracereplay_device_only() __attribute__((error("a __device__ method is used in host code")));

// Exactly nvcc's overloads, so that a call that is ambiguous there is ambiguous here.
#define TRACEREPLAY_MIN_MAX(R, A, B)                                  \
  static inline R min(A a, B b) { return (R)b < (R)a ? (R)b : (R)a; } \
  static inline R max(A a, B b) { return (R)a < (R)b ? (R)b : (R)a; }
#define TRACEREPLAY_INTEGER_MIN_MAX(T)                    \
  TRACEREPLAY_MIN_MAX(T, T, T)                            \
  TRACEREPLAY_MIN_MAX(unsigned T, unsigned T, unsigned T) \
  TRACEREPLAY_MIN_MAX(unsigned T, T, unsigned T)          \
  TRACEREPLAY_MIN_MAX(unsigned T, unsigned T, T)
#define TRACEREPLAY_REAL_MIN_MAX(R, A, B)                    \
  static inline R min(A a, B b) { return fmin((R)a, (R)b); } \
  static inline R max(A a, B b) { return fmax((R)a, (R)b); }
TRACEREPLAY_INTEGER_MIN_MAX(int)
TRACEREPLAY_INTEGER_MIN_MAX(long)
TRACEREPLAY_INTEGER_MIN_MAX(long long)
TRACEREPLAY_REAL_MIN_MAX(float, float, float)
TRACEREPLAY_REAL_MIN_MAX(double, double, double)
TRACEREPLAY_REAL_MIN_MAX(double, float, double)
TRACEREPLAY_REAL_MIN_MAX(double, double, float)

static inline double rsqrt(double x) { return 1.0 / sqrt(x); }
static inline float rsqrtf(float x) { return static_cast<float>(rsqrt(static_cast<double>(x))); }
static inline float rsqrt(float x) { return rsqrtf(x); }

// cuda_runtime.h keeps these typed forms of its C functions for nvcc alone.
template <class T>
cudaError_t cudaMemcpyToSymbol(const T& symbol, const void* from, size_t bytes, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return ::cudaMemcpyToSymbol((const void*)&symbol, from, bytes, offset, kind);
}
template <class T>
cudaError_t cudaMemcpyToSymbolAsync(const T& symbol, const void* from, size_t bytes, size_t offset = 0,
                                    cudaMemcpyKind kind = cudaMemcpyHostToDevice,
                                    cudaStream_t stream = nullptr) {
  return ::cudaMemcpyToSymbolAsync((const void*)&symbol, from, bytes, offset, kind, stream);
}
template <class T>
cudaError_t cudaMemcpyFromSymbol(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                 cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
  return ::cudaMemcpyFromSymbol(to, (const void*)&symbol, bytes, offset, kind);
}
template <class T>
cudaError_t cudaMemcpyFromSymbolAsync(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                      cudaMemcpyKind kind = cudaMemcpyDeviceToHost,
                                      cudaStream_t stream = nullptr) {
  return ::cudaMemcpyFromSymbolAsync(to, (const void*)&symbol, bytes, offset, kind, stream);
}
template <class T>
cudaError_t cudaGetSymbolAddress(void** address, const T& symbol) {
  return ::cudaGetSymbolAddress(address, (const void*)&symbol);
}
template <class T>
cudaError_t cudaGetSymbolSize(size_t* bytes, const T& symbol) {
  return ::cudaGetSymbolSize(bytes, (const void*)&symbol);
}
template <class T>
cudaError_t cudaFuncSetAttribute(T* kernel, cudaFuncAttribute attribute, int value) {
  return ::cudaFuncSetAttribute((const void*)kernel, attribute, value);
}
template <class T>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, T* kernel) {
  return ::cudaFuncGetAttributes(attributes, (const void*)kernel);
}
template <class T>
cudaError_t cudaFuncSetCacheConfig(T* kernel, cudaFuncCache preference) {
  return ::cudaFuncSetCacheConfig((const void*)kernel, preference);
}

// So does torch with this one. The name and namespace are part of a kernel's symbol.
namespace torch::headeronly {
template <typename T>
struct RestrictPtrTraits {
  using PtrType = T* __restrict__;
};
}  // namespace torch::headeronly
namespace at {
using torch::headeronly::RestrictPtrTraits;
}
