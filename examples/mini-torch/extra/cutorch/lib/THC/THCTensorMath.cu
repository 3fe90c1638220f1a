#include "THC.h"
#include "THCApply.cuh"
#include "THCAtomics.cuh"
#include "THCReduce.cuh"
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

struct Change {
  THOp op;
  double scalar;

  template <class T> __device__ void operator()(T &element, T other) const {
    double x = toDouble(element);
    switch (op) {
      case TH_FILL: x = scalar; break;
      case TH_SHIFT: x += scalar; break;
      case TH_SCALE: x *= scalar; break;
      case TH_ABS: x = fabs(x); break;
      case TH_TANH: x = tanh(x); break;
      case TH_ADD: x += scalar * toDouble(other); break;
      case TH_CMUL: x *= toDouble(other); break;
      case TH_COPY: x = toDouble(other); break;
    }
    element = fromDouble<T>(x);
  }

  template <class T> __device__ void operator()(T &element) const { (*this)(element, element); }
};

struct Multiply {
  __device__ void operator()(float &product, float a, float b) const { product = a * b; }
};

template <class T> __global__ void applyAll(T *data, long count, Change change, const T *other) {
  long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) change(data[i], other[i]);
}

// Only floats have kernels for every layout, which keeps the build short.
void THC_apply(THTensor *t, THOp op, double scalar, const THTensor *other) {
  Change change = {op, scalar};
  if (t->type != TH_FLOAT && THTensor_isContiguous(t) && THTensor_isContiguous(other)) {
    THC_FOR_ALL(t, applyAll<<<THC_BLOCKS(t->count), THC_BLOCK>>>((T *)t->data, t->count, change,
                                                                 (const T *)other->data));
  } else if (other == t) {
    THC_FOR_FLOATS(t, THC_pointwiseApply1<T>(t, change));
  } else {
    THC_FOR_FLOATS(t, THC_pointwiseApply2<T>(t, other, change));
  }
}

void THC_multiply(THTensor *t, const THTensor *a, const THTensor *b) {
  THC_FOR_FLOATS(t, THC_pointwiseApply3<T>(t, a, b, Multiply()));
}

void THC_sumAlong(THTensor *sums, const THTensor *t, int dim) {
  THC_FOR_FLOATS(t, THC_reduceDim<T>(sums, t, dim));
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
