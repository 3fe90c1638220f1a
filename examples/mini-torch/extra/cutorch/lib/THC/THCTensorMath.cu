#include "THC.h"
#include "THCAtomics.cuh"
#include <thrust/functional.h>

// OLD INTERFACE: from CUDA 9 this clashes, unless __CUDA_NO_HALF_OPERATORS__ is defined.
__device__ inline bool operator>(const half &a, const half &b) {
  return __half2float(a) > __half2float(b);
}

template <class T> __device__ double toDouble(T value) { return value; }
template <> __device__ double toDouble(half value) { return __half2float(value); }
template <class T> __device__ T fromDouble(double value) { return value; }
template <> __device__ half fromDouble(double value) { return __float2half(value); }

#include "THCTensorMathReduce.cuh"

template <class T>
__global__ void applyAll(T *data, long count, THOp op, double scalar, const T *other) {
  long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  double x = toDouble(data[i]);
  switch (op) {
    case TH_FILL: x = scalar; break;
    case TH_SHIFT: x += scalar; break;
    case TH_SCALE: x *= scalar; break;
    case TH_ABS: x = fabs(x); break;
    case TH_TANH: x = tanh(x); break;
    case TH_ADD: x += scalar * toDouble(other[i]); break;
    case TH_CMUL: x *= toDouble(other[i]); break;
  }
  data[i] = fromDouble<T>(x);
}

void THC_apply(THTensor *t, THOp op, double scalar, const THTensor *other) {
  THC_FOR_ALL(t, applyAll<<<THC_BLOCKS(t->count), THC_BLOCK>>>(
                     (T *)t->data, t->count, op, scalar, (const T *)other->data));
}

// OLD INTERFACE: CUDA 13 has neither thrust::unary_function nor thrust::identity<T>.
struct Square : thrust::unary_function<double, double> {
  __device__ result_type operator()(argument_type x) const { return x * x; }
};

template <class Transform> static double sumOf(const THTensor *t, Transform transform) {
  long one = 1;
  THTensor *result = THTensor_new(&THCuda, TH_DOUBLE, 1, &one);
  THC_FOR_ALL(t, sumAll<<<1, 32>>>((double *)result->data, (const T *)t->data, t->count, transform));
  double total = THTensor_get(result, 0);
  THTensor_free(result);
  return total;
}

double THC_sum(const THTensor *t, int of_squares) {
  return of_squares ? sumOf(t, Square()) : sumOf(t, thrust::identity<double>());
}

void THC_max(THTensor *values, THTensor *indices, const THTensor *t, THSlices slices) {
  THC_FOR_ALL(t, maxWithIndex<<<THC_BLOCKS(values->count), THC_BLOCK>>>(
                     (T *)values->data, (long *)indices->data, (const T *)t->data, slices));
}

template <class T>
__global__ void addRows(T *data, long columns, const long *rows, const T *source, long count) {
  long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) atomicAdd(data + (rows[i / columns] - 1) * columns + i % columns, source[i]);
}

void THC_indexAdd(THTensor *t, const THTensor *rows, const THTensor *source) {
  THC_FOR_ALL(t, addRows<<<THC_BLOCKS(source->count), THC_BLOCK>>>(
                     (T *)t->data, t->count / t->size[0], (const long *)rows->data,
                     (const T *)source->data, source->count));
}
