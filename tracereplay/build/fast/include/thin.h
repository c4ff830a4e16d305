// The part of torch that a kernel's host code nearly always gets by with.
//
// It is compiled with torch's heaviest headers shadowed by empty files. g++ instantiates their
// templates anew for each file, even from a precompiled header, and that is most of a build.
#define AT_PER_OPERATOR_HEADERS

#include <ATen/Dispatch.h>
#include <ATen/TensorOperators.h>
#include <ATen/TracerMode.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <torch/types.h>

#include "binding.h"

namespace at {
// ATen/DeviceGuard.h has this, but brings IValue with it.
inline std::optional<Device> device_of(const Tensor& tensor) {
  if (!tensor.defined()) return std::nullopt;
  return tensor.device();
}
}  // namespace at

namespace torch::autograd {
using tracereplay::make_variable;
}
