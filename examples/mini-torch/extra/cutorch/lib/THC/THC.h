/* Stand-in for THC: the GPU backend of TH. */
#ifndef THC_H
#define THC_H
#include "TH.h"
#include <cuda_runtime.h>
#include <cusparse.h>
#ifdef __cplusplus
extern "C" {
#endif

#define THC_MAX_DEVICES 64
#define THC_BLOCK 256
#define THC_BLOCKS(count) (((count) + THC_BLOCK - 1) / THC_BLOCK)

void __THCudaCheck(cudaError_t error, const char *file, const int line);
#define THCudaCheck(call) __THCudaCheck(call, __FILE__, __LINE__)
/* For cuBLAS, cuRAND and cuSPARSE, whose statuses are all zero on success. */
#define THCLibraryCheck(call) \
  do { int status_ = (call); if (status_) THError("status %d from %s", status_, #call); } while (0)

/* Runs the statement with T as the tensor's element type. */
#define THC_CASE(tag, real, ...) case tag: { typedef real T; __VA_ARGS__; break; }
#define THC_SWITCH(t, cases) \
  switch ((t)->type) { cases default: THError("mini-torch lacks this kernel for this type"); } \
  THCudaCheck(cudaGetLastError())
#define THC_REAL_CASES(...) \
  THC_CASE(TH_FLOAT, float, __VA_ARGS__) THC_CASE(TH_DOUBLE, double, __VA_ARGS__)
#define THC_FOR_FLOATS(t, ...) THC_SWITCH(t, THC_CASE(TH_FLOAT, float, __VA_ARGS__))
#define THC_FOR_REALS(t, ...) THC_SWITCH(t, THC_REAL_CASES(__VA_ARGS__))
#define THC_FOR_ALL(t, ...) THC_SWITCH(t, THC_REAL_CASES(__VA_ARGS__) \
  THC_CASE(TH_LONG, long, __VA_ARGS__) THC_CASE(TH_HALF, half, __VA_ARGS__))

extern const THBackend THCuda;

void THCudaInit(void);
int THC_device(void);
cusparseHandle_t THC_sparseHandle(void);

void THC_apply(THTensor *t, THOp op, double scalar, const THTensor *other);
void THC_uniform(THTensor *t);
double THC_sum(const THTensor *t, int of_squares);
void THC_max(THTensor *values, THTensor *indices, const THTensor *t, THSlices slices);
void THC_mode(THTensor *values, THTensor *indices, const THTensor *t);
void THC_topk(THTensor *values, THTensor *indices, const THTensor *t, int dim, int largest);
void THC_sort(THTensor *values, THTensor *indices, const THTensor *t, int dim, int descending);
void THC_multiply(THTensor *t, const THTensor *a, const THTensor *b);
void THC_sumAlong(THTensor *sums, const THTensor *t, int dim);
void THC_indexAdd(THTensor *t, const THTensor *rows, const THTensor *source);

#ifdef __cplusplus
}
#endif
#endif
