#include "THC.h"
#include <cublas_v2.h>
#include <stdio.h>

void __THCudaCheck(cudaError_t error, const char *file, const int line) {
  static int reported;
  if (error == cudaSuccess) return;
  if (!reported++)
    fprintf(stderr, "THCudaCheck FAIL file=%s line=%i error=%i : %s\n", file, line, error,
            cudaGetErrorString(error));
  _THError(file, line, "cuda runtime error (%d) : %s", error, cudaGetErrorString(error));
}

/* Without a driver this is where `require 'cutorch'` ends, however good the build. */
void THCudaInit(void) {
  int count;
  THCudaCheck(cudaGetDeviceCount(&count));
  if (count > THC_MAX_DEVICES) THError("too many GPUs");
}

int THC_device(void) {
  int device;
  THCudaCheck(cudaGetDevice(&device));
  return device;
}

static cublasHandle_t blasHandle(void) {
  static cublasHandle_t handles[THC_MAX_DEVICES];
  cublasHandle_t *handle = &handles[THC_device()];
  if (!*handle) THCLibraryCheck(cublasCreate(handle));
  return *handle;
}

cusparseHandle_t THC_sparseHandle(void) {
  static cusparseHandle_t handles[THC_MAX_DEVICES];
  cusparseHandle_t *handle = &handles[THC_device()];
  if (!*handle) THCLibraryCheck(cusparseCreate(handle));
  return *handle;
}

static void *allocate(size_t bytes) {
  void *data;
  THCudaCheck(cudaMalloc(&data, bytes));
  THCudaCheck(cudaMemset(data, 0xff, bytes)); /* NaNs, as on the CPU */
  return data;
}

/* Unchecked: it runs in the garbage collector, perhaps after a sticky error. */
static void release(void *data) { cudaFree(data); }

static void move(void *to, const void *from, size_t bytes) {
  THCudaCheck(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
}

/* cuBLAS sees row-major matrices transposed, so the factors change places. */
static void addmm(THTensor *c, const THTensor *a, int flip_a, const THTensor *b, int flip_b) {
  cublasOperation_t op_a = flip_a ? CUBLAS_OP_T : CUBLAS_OP_N;
  cublasOperation_t op_b = flip_b ? CUBLAS_OP_T : CUBLAS_OP_N;
  int m = c->size[0], n = c->size[1], k = a->size[!flip_a];
  if (c->type == TH_FLOAT)
    THCLibraryCheck(cublasSgemm(blasHandle(), op_b, op_a, n, m, k, &(float){1}, b->data,
                                b->size[1], a->data, a->size[1], &(float){1}, c->data, n));
  else if (c->type == TH_DOUBLE)
    THCLibraryCheck(cublasDgemm(blasHandle(), op_b, op_a, n, m, k, &(double){1}, b->data,
                                b->size[1], a->data, a->size[1], &(double){1}, c->data, n));
  else
    THError("mini-torch multiplies only floats and doubles");
}

const THBackend THCuda = {1, allocate, release, move, THC_apply, THC_uniform, THC_sum, THC_max,
                          THC_mode, THC_topk, THC_indexAdd, addmm, THC_multiply, THC_sumAlong,
                          THC_sort};
