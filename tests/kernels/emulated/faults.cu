// Kernels that should all give 2 * x, and what is wrong with each, or beyond the emulator.
#include <torch/extension.h>
#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <mma.h>

#define INDEX int i = blockIdx.x * blockDim.x + threadIdx.x

__global__ void sound(const float* x, float* y, int n) {
    INDEX;
    if (i < n) y[i] = 2 * x[i];
}

__global__ void overrun(const float* x, float* y, int n) {
    INDEX;
    if (i <= n) y[i] = i < n ? 2 * x[i] : 0;  // one too many
}

__global__ void harmless_read(const float* x, float* y, int n) {
    INDEX;
    float v = i <= n ? *(volatile const float*)(x + i) : 0;
    if (i < n) y[i] = 2 * v;
}

__global__ void misaligned(const float* x, float* y, int n) {
    *reinterpret_cast<float4*>(y) = *reinterpret_cast<const float4*>(x + 1);
}

__global__ void shared_overrun(const float* x, float* y, int n) {
    extern __shared__ float tile[];
    tile[threadIdx.x] = x[0];  // the launch gives it a quarter of this
}

__global__ void uninitialised(const float* x, float* y, int n) {
    __shared__ float tile[256];
    INDEX;
    if (threadIdx.x % 2) tile[threadIdx.x] = 0;
    __syncthreads();
    if (i < n) y[i] = 2 * x[i] + tile[threadIdx.x];
}

// Right whenever the first warp runs first.
__global__ void no_barrier(const float* x, float* y, int n) {
    __shared__ float factor;
    INDEX;
    if (threadIdx.x == 0) factor = 2 + 0 * x[0];
    __syncwarp();
    if (i < n) y[i] = factor * x[i];
}

// Right whenever one block runs at a time.
__global__ void not_atomic(const float* x, float* y, int n) {
    INDEX;
    if (i < n) y[i] += x[i];
}

__global__ void __launch_bounds__(128) bounded(const float* x, float* y, int n) { y[0] = 0; }

__global__ void many_registers(const float* x, float* y, int n) {
    float held[96];
#pragma unroll
    for (int at = 0; at < 96; ++at) held[at] = x[at];
    for (int lap = 0; lap < n; ++lap)
#pragma unroll
        for (int at = 0; at < 96; ++at) held[at] = held[at] * held[(at + 7) % 96] + x[lap];
#pragma unroll
    for (int at = 0; at < 96; ++at) y[at] = held[at];
}

__global__ void asserts(const float* x, float* y, int n) { assert(n < 5); }

__global__ void endless(const float* x, float* y, int n) {
    float sum = 0;
    for (int at = threadIdx.x; at < n; at += blockIdx.y) sum += x[at];  // the step is 0
    y[threadIdx.x] = sum;
}

__global__ void endless_barriers(const float* x, float* y, int n) {
    __shared__ float tile[256];
    tile[threadIdx.x] = x[threadIdx.x];
    for (int half = n / 8; half >= 0; half >>= 1) {
        if (threadIdx.x < half) tile[threadIdx.x] += tile[threadIdx.x + half];
        __syncthreads();
    }
    y[0] = tile[0];
}

__global__ void laborious(const float* x, float* y, int n) {
    INDEX;
    float v = 0;
    for (int lap = 0; lap < 300000000; ++lap) v = v * 0.5f + x[0];
    if (i < n) y[i] = 2 * x[i] + (v > 1e30f);
}

__global__ void inline_ptx(const float* x, float* y, int n) {
    INDEX;
    if (i < n) asm("add.f32 %0, %1, %1;" : "=f"(y[i]) : "f"(x[i]));
}

__global__ void warp_synchronous(const float* x, float* y, int n) {
    __shared__ volatile float tile[256];
    INDEX;
    tile[threadIdx.x ^ 1] = 2;
    if (i < n) y[i] = tile[threadIdx.x] * x[i];
}

__global__ void tensor_cores(const float* x, float* y, int n) {
    nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> sums;
    nvcuda::wmma::fill_fragment(sums, 0);
    nvcuda::wmma::store_matrix_sync(y, sums, 16, nvcuda::wmma::mem_row_major);
}

torch::Tensor run(torch::Tensor x, std::string name) {
    auto y = torch::zeros_like(x);
    int n = x.numel(), blocks = (n + 255) / 256;
    float *in = x.data_ptr<float>(), *out = y.data_ptr<float>();
    if (name == "opted_in" || name == "too_much_shared") {
        if (name == "opted_in") cudaFuncSetAttribute(sound, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000);
        sound<<<blocks, 256, 100000>>>(in, out, n);
    }
    if (name == "host_pointer") {
        auto on_host = x.cpu();
        sound<<<blocks, 256>>>(on_host.data_ptr<float>(), out, n);
    }
    if (name == "host_reads") y.fill_(in[0]);
    if (name == "library") {
        cublasHandle_t handle;
        cublasCreate(&handle);
    }
    if (name == "sound") sound<<<blocks, 256>>>(in, out, n);
    if (name == "overrun") overrun<<<blocks, 256>>>(in, out, n);
    if (name == "harmless_read") harmless_read<<<blocks, 256>>>(in, out, n);
    if (name == "misaligned") misaligned<<<1, 1>>>(in, out, n);
    if (name == "shared_overrun") shared_overrun<<<1, 256, 256>>>(in, out, n);
    if (name == "uninitialised") uninitialised<<<blocks, 256>>>(in, out, n);
    if (name == "no_barrier") no_barrier<<<blocks, 256>>>(in, out, n);
    if (name == "not_atomic") not_atomic<<<dim3(blocks, 2), 256>>>(in, out, n);
    if (name == "bounded") bounded<<<blocks, 256>>>(in, out, n);
    if (name == "many_registers") many_registers<<<1, 1024>>>(in, out, n);
    if (name == "asserts") asserts<<<1, 1>>>(in, out, n);
    if (name == "endless") endless<<<1, 32>>>(in, out, n);
    if (name == "endless_barriers") endless_barriers<<<1, 256>>>(in, out, n);
    if (name == "laborious") laborious<<<blocks, 256>>>(in, out, n);
    if (name == "inline_ptx") inline_ptx<<<blocks, 256>>>(in, out, n);
    if (name == "warp_synchronous") warp_synchronous<<<blocks, 256>>>(in, out, n);
    if (name == "tensor_cores") tensor_cores<<<1, 32>>>(in, out, n);
    if (name == "check_raises" || name == "check_exits") {
        sound<<<1, 2048>>>(in, out, n);
        cudaError_t status = cudaGetLastError();
        TORCH_CHECK(status == cudaSuccess || name == "check_exits", "the kernel failed");
        fprintf(stderr, "%s: %s\n", __FILE__, cudaGetErrorString(status));
        exit(1);
    }
    return y;
}
