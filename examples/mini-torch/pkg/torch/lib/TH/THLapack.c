#include "TH.h"

void dgesv_(int *n, int *columns, double *a, int *lda, int *pivots, double *b, int *ldb, int *info);

/* Both are square CPU doubles, and the matrix is overwritten. LAPACK sees each one
 * transposed, which cancels out. */
void THLapack_inverse(THTensor *result, THTensor *matrix) {
#ifdef USE_LAPACK
  int n = matrix->size[0], pivots[n], info;
  for (long i = 0; i < result->count; i++) THTensor_set(result, i, i % (n + 1) == 0);
  dgesv_(&n, &n, matrix->data, &n, pivots, result->data, &n, &info);
  if (info) THError("the matrix is singular");
#else
  THError("getrf : Lapack library not found in compile time");
#endif
}
