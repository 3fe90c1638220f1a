// Pointwise operations on one, two or three tensors of any layout.
// DELIBERATE FAULT: each is compiled for every mix of layouts, until the recipe edits this file.
#ifndef THC_APPLY_CUH
#define THC_APPLY_CUH
#include "THCTensorInfo.cuh"

#define THC_APPLY_THREADS_PER_BLOCK THC_BLOCK
#define THC_APPLY_GRID THC_BLOCKS(a->count), THC_APPLY_THREADS_PER_BLOCK

template <class Ta, class IndexType, int ADims, class Op>
__global__ void applyToOne(TensorInfo<Ta, IndexType> a, IndexType count, Op op) {
  IndexType i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) op(a.data[IndexToOffset<Ta, IndexType, ADims>::get(i, a)]);
}

template <class Ta, class Tb, class IndexType, int ADims, int BDims, class Op>
__global__ void applyToTwo(TensorInfo<Ta, IndexType> a, TensorInfo<Tb, IndexType> b,
                           IndexType count, Op op) {
  IndexType i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count)
    op(a.data[IndexToOffset<Ta, IndexType, ADims>::get(i, a)],
       b.data[IndexToOffset<Tb, IndexType, BDims>::get(i, b)]);
}

template <class Ta, class Tb, class Tc, class IndexType, int ADims, int BDims, int CDims, class Op>
__global__ void applyToThree(TensorInfo<Ta, IndexType> a, TensorInfo<Tb, IndexType> b,
                             TensorInfo<Tc, IndexType> c, IndexType count, Op op) {
  IndexType i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count)
    op(a.data[IndexToOffset<Ta, IndexType, ADims>::get(i, a)],
       b.data[IndexToOffset<Tb, IndexType, BDims>::get(i, b)],
       c.data[IndexToOffset<Tc, IndexType, CDims>::get(i, c)]);
}

// As upstream's do, each HANDLE_CASE ends with a semicolon of its own, so a call needs braces.
template <class T, class Op> void THC_pointwiseApply1(THTensor *a, Op op) {
#define HANDLE_CASE(TYPE, A) applyToOne<T, TYPE, A><<<THC_APPLY_GRID>>>(aInfo, a->count, op);
#define HANDLE_A_CASE(TYPE, A) THC_BY_LAYOUT(aInfo, A, HANDLE_CASE, TYPE)
  TensorInfo<T, unsigned int> aInfo(a);
  HANDLE_A_CASE(unsigned int, aInfo.dims);
#undef HANDLE_CASE
#undef HANDLE_A_CASE
}

// A macro cannot call itself, so each further operand needs its own copy of THC_BY_LAYOUT.
#define HANDLE_B_CASE(next, ...) \
  if (bInfo.isContiguous()) { next(__VA_ARGS__, -2); } \
  else if (bInfo.dims == 2) { next(__VA_ARGS__, 2); } \
  else { next(__VA_ARGS__, -1); }
#define HANDLE_C_CASE(...) \
  if (cInfo.isContiguous()) { HANDLE_CASE(__VA_ARGS__, -2); } \
  else if (cInfo.dims == 2) { HANDLE_CASE(__VA_ARGS__, 2); } \
  else { HANDLE_CASE(__VA_ARGS__, -1); }

template <class T, class Op> void THC_pointwiseApply2(THTensor *a, const THTensor *b, Op op) {
#define HANDLE_CASE(TYPE, A, B) \
  applyToTwo<T, T, TYPE, A, B><<<THC_APPLY_GRID>>>(aInfo, bInfo, a->count, op);
#define HANDLE_A_CASE(TYPE, A, B) THC_BY_LAYOUT(aInfo, A, HANDLE_B_CASE, HANDLE_CASE, TYPE)
  TensorInfo<T, unsigned int> aInfo(a), bInfo(b);
  HANDLE_A_CASE(unsigned int, aInfo.dims, bInfo.dims);
#undef HANDLE_CASE
#undef HANDLE_A_CASE
}

template <class T, class Op>
void THC_pointwiseApply3(THTensor *a, const THTensor *b, const THTensor *c, Op op) {
#define HANDLE_CASE(TYPE, A, B, C) \
  applyToThree<T, T, T, TYPE, A, B, C><<<THC_APPLY_GRID>>>(aInfo, bInfo, cInfo, a->count, op);
#define HANDLE_A_CASE(TYPE, A, B, C) THC_BY_LAYOUT(aInfo, A, HANDLE_B_CASE, HANDLE_C_CASE, TYPE)
  TensorInfo<T, unsigned int> aInfo(a), bInfo(b), cInfo(c);
  HANDLE_A_CASE(unsigned int, aInfo.dims, bInfo.dims, cInfo.dims);
#undef HANDLE_CASE
#undef HANDLE_A_CASE
}

#undef HANDLE_B_CASE
#undef HANDLE_C_CASE
#endif
