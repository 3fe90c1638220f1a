/* cusparseScsrmm and cusparseDcsrmm, which CUDA 11 removed, on top of cusparseSpMM.
 *
 * They are templates so that a fork's own functions of these names win without a clash. */
#ifndef REBUILD_LEGACY_CUSPARSE_H
#define REBUILD_LEGACY_CUSPARSE_H
#if defined(__CUDACC__) && CUDART_VERSION >= 11000

#include <cusparse.h>

extern "C" void _THError(const char *file, const int line, const char *format, ...);

namespace rebuild_compat {

/* C = alpha * op(A) * B + beta * C, for an m-by-k CSR matrix A and column-major B and C. */
template <class Real>
cusparseStatus_t csr_times_dense(cudaDataType type, cusparseHandle_t handle,
                                 cusparseOperation_t op, int m, int n, int k, int nonzeros,
                                 const Real *alpha, cusparseMatDescr_t description,
                                 const Real *values, const int *row_starts, const int *columns,
                                 const Real *b, int ldb, const Real *beta, Real *c, int ldc) {
  const cusparseOperation_t as_is = CUSPARSE_OPERATION_NON_TRANSPOSE;
  const cusparseSpMMAlg_t algorithm = CUSPARSE_SPMM_ALG_DEFAULT;
  cusparseSpMatDescr_t sparse = 0;
  cusparseDnMatDescr_t dense = 0, result = 0;
  size_t scratch_size = 0;
  void *scratch = 0;

  /* CUSPARSE_STATUS_SUCCESS is zero: each step runs only if all before it worked. */
  cusparseStatus_t status = cusparseGetMatType(description) == CUSPARSE_MATRIX_TYPE_GENERAL
                                ? CUSPARSE_STATUS_SUCCESS
                                : CUSPARSE_STATUS_MATRIX_TYPE_NOT_SUPPORTED;
  if (!status)
    status = cusparseCreateCsr(&sparse, m, k, nonzeros, const_cast<int *>(row_starts),
                               const_cast<int *>(columns), const_cast<Real *>(values),
                               CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                               cusparseGetMatIndexBase(description), type);
  if (!status)
    status = cusparseCreateDnMat(&dense, op == as_is ? k : m, n, ldb, const_cast<Real *>(b),
                                 type, CUSPARSE_ORDER_COL);
  if (!status)
    status = cusparseCreateDnMat(&result, op == as_is ? m : k, n, ldc, c, type,
                                 CUSPARSE_ORDER_COL);
  if (!status)
    status = cusparseSpMM_bufferSize(handle, op, as_is, alpha, sparse, dense, beta, result, type,
                                     algorithm, &scratch_size);
  if (!status && scratch_size && cudaMalloc(&scratch, scratch_size) != cudaSuccess)
    status = CUSPARSE_STATUS_ALLOC_FAILED;
  if (!status)
    status = cusparseSpMM(handle, op, as_is, alpha, sparse, dense, beta, result, type, algorithm,
                          scratch);

  /* cudaFree waits for the product, so the scratch space outlives it. */
  if (scratch && cudaFree(scratch) != cudaSuccess && !status)
    status = CUSPARSE_STATUS_EXECUTION_FAILED;
  if (result) cusparseDestroyDnMat(result);
  if (dense) cusparseDestroyDnMat(dense);
  if (sparse) cusparseDestroySpMat(sparse);

  /* SparseLinear ignores the status, and would train on whatever the output held. */
  if (status)
    _THError(__FILE__, __LINE__, "sparse matrix product failed: %s",
             cusparseGetErrorString(status));
  return status;
}

}

template <class... Arguments> cusparseStatus_t cusparseScsrmm(Arguments... arguments) {
  return rebuild_compat::csr_times_dense<float>(CUDA_R_32F, arguments...);
}

template <class... Arguments> cusparseStatus_t cusparseDcsrmm(Arguments... arguments) {
  return rebuild_compat::csr_times_dense<double>(CUDA_R_64F, arguments...);
}

#endif
#endif
