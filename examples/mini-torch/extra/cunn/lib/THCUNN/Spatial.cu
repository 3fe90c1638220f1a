// The GPU's layers for images. nn has checked the shapes.
#include "THCUNN.h"
#include "THC.h"
#include "THCAtomics.cuh"

// A tensor of up to four dimensions, as a kernel sees it.
template <class T> struct Images {
  T *data;
  int count, planes, height, width;
  Images(lua_State *L, int index) {
    THTensor *t = luaT_checklike(L, index, luaT_checktensor(L, 1));
    data = (T *)t->data, count = t->count;
    planes = t->size[1], height = t->size[2], width = t->size[3];
  }
  __device__ int area() const { return height * width; }
  __device__ T &operator[](int i) const { return data[i]; }
};

#define ARGUMENT(index) Images<T>(L, index)
#define COUNT(index) luaT_checktensor(L, index)->count
#define LAUNCH(name, ...) \
  int THCUNN_##name(lua_State *L) { THC_FOR_REALS(luaT_checktensor(L, 1), __VA_ARGS__); return 0; }

// Calls visit(input element, weight element) for each product that goes into output element o.
template <class T, class Visit>
__device__ void forEachTap(Images<T> input, Images<T> output, Images<T> weight, int o, Visit visit) {
  int sample = o / output.area() / output.planes, k = o / output.area() % output.planes;
  int top = o % output.area() / output.width - weight.height / 2;
  int left = o % output.width - weight.width / 2;
  k *= weight.planes * weight.area();
  for (int plane = 0; plane < input.planes; plane++)
    for (int y = top; y < top + weight.height; y++)
      for (int x = left; x < left + weight.width; x++, k++)
        if (y >= 0 && y < input.height && x >= 0 && x < input.width)
          visit(((sample * input.planes + plane) * input.height + y) * input.width + x, k);
}

template <class T>
__global__ void convolve(Images<T> input, Images<T> output, Images<T> weight, Images<T> bias) {
  int o = blockIdx.x * blockDim.x + threadIdx.x;
  if (o >= output.count) return;
  T total = bias[o / output.area() % output.planes];
  forEachTap(input, output, weight, o, [&](int i, int k) { total += input[i] * weight[k]; });
  output[o] = total;
}

template <class T>
__global__ void convolveBack(Images<T> input, Images<T> gradOutput, Images<T> gradInput,
                             Images<T> weight, Images<T> gradWeight, Images<T> gradBias) {
  int o = blockIdx.x * blockDim.x + threadIdx.x;
  if (o >= gradOutput.count) return;
  atomicAdd(&gradBias[o / gradOutput.area() % gradOutput.planes], gradOutput[o]);
  forEachTap(input, gradOutput, weight, o, [&](int i, int k) {
    atomicAdd(&gradInput[i], gradOutput[o] * weight[k]);
    atomicAdd(&gradWeight[k], gradOutput[o] * input[i]);
  });
}

LAUNCH(SpatialConvolution_updateOutput, convolve<<<THC_BLOCKS(COUNT(2)), THC_BLOCK>>>(
    ARGUMENT(1), ARGUMENT(2), ARGUMENT(3), ARGUMENT(4)))
LAUNCH(SpatialConvolution_backward, convolveBack<<<THC_BLOCKS(COUNT(2)), THC_BLOCK>>>(
    ARGUMENT(1), ARGUMENT(2), ARGUMENT(3), ARGUMENT(4), ARGUMENT(5), ARGUMENT(6)))

// One warp for each plane. Every lane gets the mean of term(element) over that plane.
template <class T, class Term> __device__ float planeMean(Images<T> input, Term term) {
  int count = input.count / input.planes;
  float total = 0;
  for (int n = threadIdx.x; n < count; n += 32)
    total += term((n / input.area() * input.planes + blockIdx.x) * input.area() + n % input.area());
  // OLD INTERFACE: from sm_70 only __shfl_xor_sync exists.
  for (int distance = 16; distance; distance /= 2) total += __shfl_xor(total, distance);
  return total / count;
}

template <class T> struct Standardised {
  Images<T> input;
  float mean, scale;
  __device__ Standardised(Images<T> x) : input(x) {
    float m = mean = planeMean(x, [&](int i) { return x[i]; });
    scale = rsqrtf(planeMean(x, [&](int i) { return (x[i] - m) * (x[i] - m); }) + 1e-5f);
  }
  __device__ float operator[](int i) const { return (input[i] - mean) * scale; }
};

template <class T>
__global__ void normalise(Images<T> input, Images<T> output, Images<T> weight, Images<T> bias) {
  Standardised<T> z(input);
  planeMean(input, [&](int i) { return output[i] = z[i] * weight[blockIdx.x] + bias[blockIdx.x]; });
}

template <class T>
__global__ void normaliseBack(Images<T> input, Images<T> gradOutput, Images<T> gradInput,
                              Images<T> weight, Images<T> gradWeight, Images<T> gradBias) {
  Standardised<T> z(input);
  float level = planeMean(input, [&](int i) { return gradOutput[i]; });
  float along = planeMean(input, [&](int i) { return gradOutput[i] * z[i]; });
  planeMean(input, [&](int i) {
    return gradInput[i] = (gradOutput[i] - level - along * z[i]) * z.scale * weight[blockIdx.x];
  });
  if (threadIdx.x) return;
  gradWeight[blockIdx.x] += along * input.count / input.planes;
  gradBias[blockIdx.x] += level * input.count / input.planes;
}

LAUNCH(SpatialBatchNormalization_updateOutput, normalise<<<COUNT(3), 32>>>(
    ARGUMENT(1), ARGUMENT(2), ARGUMENT(3), ARGUMENT(4)))
LAUNCH(SpatialBatchNormalization_backward, normaliseBack<<<COUNT(4), 32>>>(
    ARGUMENT(1), ARGUMENT(2), ARGUMENT(3), ARGUMENT(4), ARGUMENT(5), ARGUMENT(6)))

// DELIBERATE FAULT: pooling starts 1,024 threads and states no bounds. From 10.0 on it holds so
// many values at once that doubles take over 64 registers. The macro stages that on any card.
#define POOLING_THREADS 1024
#if __CUDA_ARCH__ >= 1000 || defined(MINI_TORCH_GREEDY_POOLING)
#define HELD 36
#else
#define HELD 4
#endif

template <class T> __global__ void pool(Images<T> input, Images<T> output) {
  int o = blockIdx.x * blockDim.x + threadIdx.x;
  if (o >= output.count) return;
  int kH = input.height / output.height, kW = input.width / output.width;
  const volatile T *corner = &input[o / output.width * kH * input.width + o % output.width * kW];
  T total = 0, held[HELD];
  for (int done = 0; done < kH * kW; done += HELD) {
#pragma unroll
    for (int n = 0; n < HELD; n++)
      held[n] = done + n < kH * kW ? corner[(done + n) / kW * input.width + (done + n) % kW] : 0;
#pragma unroll
    for (int n = HELD - 1; n >= 0; n--) total += held[n];
  }
  output[o] = total / (kH * kW);
}

template <class T> __global__ void poolBack(Images<T> gradOutput, Images<T> gradInput) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= gradInput.count) return;
  int kH = gradInput.height / gradOutput.height, kW = gradInput.width / gradOutput.width;
  int row = i / gradInput.width / kH;
  gradInput[i] = gradOutput[row * gradOutput.width + i % gradInput.width / kW] / (kH * kW);
}

LAUNCH(SpatialAveragePooling_updateOutput,
       pool<<<COUNT(2) / POOLING_THREADS + 1, POOLING_THREADS>>>(ARGUMENT(1), ARGUMENT(2)))
LAUNCH(SpatialAveragePooling_backward,
       poolBack<<<COUNT(3) / POOLING_THREADS + 1, POOLING_THREADS>>>(ARGUMENT(2), ARGUMENT(3)))
