template <class T>
static void topk(THTensor *values, THTensor *indices, const THTensor *t, int dim, bool largest) {
#define RUN_DIR(INDEX_T, DIMS) \
  gatherTopK<T, INDEX_T, DIMS><<<grid, THC_BLOCK>>>(out, (long *)indices->data, values->size[dim], \
                                                    values->stride[dim], in, t->size[dim], \
                                                    t->stride[dim], largest)
#define RUN_DIM(INDEX_T) \
  if (in.dims == 1 && out.dims == 1) { RUN_DIR(INDEX_T, 1); } else { RUN_DIR(INDEX_T, -1); }
  typedef unsigned int INDEX_T;
  TensorInfo<T, INDEX_T> out(values, dim), in(t, dim);
  dim3 grid(t->size[dim], t->count / t->size[dim]);
  RUN_DIM(INDEX_T);
#undef RUN_DIM
#undef RUN_DIR
}
