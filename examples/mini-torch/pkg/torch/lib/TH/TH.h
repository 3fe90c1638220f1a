/* Stand-in for TH: tensors that carry their element type and their backend. */
#ifndef TH_H
#define TH_H
#include <stddef.h>
#ifdef __cplusplus
extern "C" {
#endif

void _THError(const char *file, const int line, const char *fmt, ...);
#define THError(...) _THError(__FILE__, __LINE__, __VA_ARGS__)
void THSetErrorHandler(void (*handler)(const char *message, void *data), void *data);

#define TH_MAX_DIM 4
typedef enum { TH_FLOAT, TH_DOUBLE, TH_LONG, TH_HALF } THType;
typedef enum { TH_FILL, TH_SHIFT, TH_SCALE, TH_ABS, TH_TANH, TH_ADD, TH_CMUL, TH_COPY } THOp;
typedef struct THTensor THTensor;

/* The tensor seen as outer x length x inner, to be reduced along the middle. */
typedef struct { long outer, length, inner; } THSlices;

/* What the CPU and the GPU each supply. Callers check shapes first. Indices start at 1. */
typedef struct {
  int gpu;
  void *(*allocate)(size_t bytes);
  void (*release)(void *data);
  void (*move)(void *to, const void *from, size_t bytes);
  void (*apply)(THTensor *t, THOp op, double scalar, const THTensor *other);
  void (*uniform)(THTensor *t);
  double (*sum)(const THTensor *t, int of_squares);
  void (*max)(THTensor *values, THTensor *indices, const THTensor *t, THSlices slices);
  void (*mode)(THTensor *values, THTensor *indices, const THTensor *t);
  void (*topk)(THTensor *values, THTensor *indices, const THTensor *t, int dim, int largest);
  void (*indexAdd)(THTensor *t, const THTensor *rows, const THTensor *source);
  void (*addmm)(THTensor *c, const THTensor *a, int flip_a, const THTensor *b, int flip_b);
  void (*multiply)(THTensor *t, const THTensor *a, const THTensor *b);
  void (*sumAlong)(THTensor *sums, const THTensor *t, int dim);
  void (*sort)(THTensor *values, THTensor *indices, const THTensor *t, int dim, int descending);
} THBackend;

struct THTensor {
  const THBackend *backend;
  THType type;
  int dim;
  long size[TH_MAX_DIM], stride[TH_MAX_DIM], count;
  void *data;
  struct THStorage *storage;
};

extern const THBackend THCpu;

THTensor *THTensor_new(const THBackend *backend, THType type, int dim, const long *size);
THTensor *THTensor_view(const THTensor *t, long offset, int dim, const long *size);
THTensor *THTensor_strided(const THTensor *t, long offset, int dim, const long *size,
                           const long *stride);
int THTensor_isContiguous(const THTensor *t);
void THTensor_free(THTensor *t);
void THTensor_copy(THTensor *to, const THTensor *from);
double THTensor_get(const THTensor *t, long index);
void THTensor_set(THTensor *t, long index, double value);
void THRandom_seed(unsigned long seed);
double THRandom_uniform(void);
void THLapack_inverse(THTensor *result, THTensor *matrix);

#ifdef __cplusplus
}
#endif
#endif
