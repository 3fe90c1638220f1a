#include "THCUNN.h"
#include "THC.h"

template <class T>
__global__ void splitEntries(int *rows, int *columns, T *values, const T *entries, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  rows[i] = entries[3 * i];
  columns[i] = entries[3 * i + 1];
  values[i] = entries[3 * i + 2];
}

template <class T>
__global__ void transposeAndBias(T *output, const T *product, const T *bias, int batch, int outputs) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < batch * outputs) output[i] = product[i % outputs * batch + i / outputs] + bias[i % outputs];
}

// Zeroed device memory that lives as long as it is on Lua's stack.
template <class T> static T *scratch(lua_State *L, long count) {
  THTensor *t = THTensor_new(&THCuda, sizeof(T) == 4 ? TH_FLOAT : TH_DOUBLE, 1, &count);
  THC_apply(luaT_pushtensor(L, t), TH_FILL, 0, t);
  return (T *)t->data;
}

// OLD INTERFACE: CUDA 11 removed both functions. Their status is ignored on purpose.
#define DEFINE_MULTIPLY(T, csrmm)                                                                \
  static void multiply(int m, int n, int k, int count, cusparseMatDescr_t layout, T *values,     \
                       int *starts, int *columns, T *dense, T *product) {                        \
    T one = 1;                                                                                   \
    csrmm(THC_sparseHandle(), CUSPARSE_OPERATION_NON_TRANSPOSE, m, n, k, count, &one, layout,    \
          values, starts, columns, dense, k, &one, product, m);                                  \
  }
DEFINE_MULTIPLY(float, cusparseScsrmm)
DEFINE_MULTIPLY(double, cusparseDcsrmm)

// The row-major weight is the column-major inputs x outputs matrix that cuSPARSE wants.
template <class T>
static void forward(lua_State *L, THTensor *entries, THTensor *output, THTensor *weight,
                    THTensor *bias) {
  int count = entries->count / 3, batch = output->size[0];
  int outputs = weight->size[0], inputs = weight->size[1];
  T *product = scratch<T>(L, output->count);
  if (count) {
    int *rows = scratch<int>(L, count), *columns = scratch<int>(L, count);
    int *starts = scratch<int>(L, batch + 1);
    T *values = scratch<T>(L, count);
    splitEntries<<<THC_BLOCKS(count), THC_BLOCK>>>(rows, columns, values, (const T *)entries->data,
                                                   count);
    cusparseXcoo2csr(THC_sparseHandle(), rows, count, batch, starts, CUSPARSE_INDEX_BASE_ONE);

    cusparseMatDescr_t layout;
    cusparseCreateMatDescr(&layout);
    cusparseSetMatType(layout, CUSPARSE_MATRIX_TYPE_GENERAL);
    cusparseSetMatIndexBase(layout, CUSPARSE_INDEX_BASE_ONE);
    multiply(batch, outputs, inputs, count, layout, values, starts, columns, (T *)weight->data,
             product);
    cusparseDestroyMatDescr(layout);
  }
  transposeAndBias<<<THC_BLOCKS(output->count), THC_BLOCK>>>((T *)output->data, product,
                                                             (const T *)bias->data, batch, outputs);
}

int THCUNN_SparseLinear_updateOutput(lua_State *L) {
  THTensor *entries = luaT_checktensor(L, 1), *output = luaT_checklike(L, 2, entries);
  THTensor *weight = luaT_checklike(L, 3, entries), *bias = luaT_checklike(L, 4, entries);
  THC_FOR_REALS(weight, forward<T>(L, entries, output, weight, bias));
  return 0;
}
