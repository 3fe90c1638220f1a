/* The CPU backend. It is the reference for the GPU's, so it is plain rather than fast. */
#include "TH.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define get THTensor_get
#define set THTensor_set

/* Torch7 leaves new tensors uninitialised. NaNs expose a caller that counts on zeros. */
static void *allocate(size_t bytes) {
  void *data = malloc(bytes);
  if (!data) THError("not enough memory");
  return memset(data, 0xff, bytes);
}

static void move(void *to, const void *from, size_t bytes) { memmove(to, from, bytes); }

static void apply(THTensor *t, THOp op, double scalar, const THTensor *other) {
  for (long i = 0; i < t->count; i++) {
    double x = get(t, i);
    switch (op) {
      case TH_FILL: x = scalar; break;
      case TH_SHIFT: x += scalar; break;
      case TH_SCALE: x *= scalar; break;
      case TH_ABS: x = fabs(x); break;
      case TH_TANH: x = tanh(x); break;
      case TH_ADD: x += scalar * get(other, i); break;
      case TH_CMUL: x *= get(other, i); break;
      case TH_COPY: x = get(other, i); break;
    }
    set(t, i, x);
  }
}

static void uniform(THTensor *t) {
  for (long i = 0; i < t->count; i++) set(t, i, THRandom_uniform());
}

static double sum(const THTensor *t, int of_squares) {
  double total = 0;
  for (long i = 0; i < t->count; i++) total += of_squares ? get(t, i) * get(t, i) : get(t, i);
  return total;
}

static void max(THTensor *values, THTensor *indices, const THTensor *t, THSlices s) {
  for (long slice = 0; slice < s.outer * s.inner; slice++) {
    long start = slice / s.inner * s.length * s.inner + slice % s.inner, best = 0;
    for (long i = 1; i < s.length; i++) {
      double x = get(t, start + i * s.inner);
      if (x > get(t, start + best * s.inner) || isnan(x)) best = i;
    }
    set(values, slice, get(t, start + best * s.inner));
    set(indices, slice, best + 1);
  }
}

static void mode(THTensor *values, THTensor *indices, const THTensor *t) {
  long best = 0, most = 0;
  for (long i = 0; i < t->count; i++) {
    long equals = 0;
    for (long j = 0; j < t->count; j++) equals += get(t, j) == get(t, i);
    if (equals > most || (equals == most && get(t, i) < get(t, best))) best = i, most = equals;
  }
  set(values, 0, get(t, best));
  set(indices, 0, best + 1);
}

static void multiply(THTensor *t, const THTensor *a, const THTensor *b) {
  for (long i = 0; i < t->count; i++) set(t, i, get(a, i) * get(b, i));
}

/* The index of the element at `place` in one of the slices that run along `dim`. */
static long in_slice(const THTensor *t, int dim, long slice, long place) {
  long inner = 1;
  for (int d = dim + 1; d < t->dim; d++) inner *= t->size[d];
  return (slice / inner * t->size[dim] + place) * inner + slice % inner;
}

static void sumAlong(THTensor *sums, const THTensor *t, int dim) {
  for (long slice = 0; slice < sums->count; slice++) {
    double total = 0;
    for (long i = 0; i < t->size[dim]; i++) total += get(t, in_slice(t, dim, slice, i));
    set(sums, slice, total);
  }
}

/* It sorts too, when `values` is as large as `t`. */
static void topk(THTensor *values, THTensor *indices, const THTensor *t, int dim, int largest) {
  long length = t->size[dim], k = values->size[dim];
  for (long slice = 0; slice < t->count / length; slice++)
    for (long i = 0; i < length; i++) {
      double x = get(t, in_slice(t, dim, slice, i));
      long rank = 0;
      for (long j = 0; j < length && rank < k; j++) {
        double other = get(t, in_slice(t, dim, slice, j));
        rank += other == x ? j < i : (other > x) == largest;
      }
      if (rank == k) continue;
      set(values, in_slice(values, dim, slice, rank), x);
      set(indices, in_slice(values, dim, slice, rank), i + 1);
    }
}

static void indexAdd(THTensor *t, const THTensor *rows, const THTensor *source) {
  long columns = t->count / t->size[0];
  for (long i = 0; i < source->count; i++) {
    long at = ((long)get(rows, i / columns) - 1) * columns + i % columns;
    set(t, at, get(t, at) + get(source, i));
  }
}

static double cell(const THTensor *t, int flip, long row, long column) {
  return flip ? get(t, column * t->size[1] + row) : get(t, row * t->size[1] + column);
}

static void addmm(THTensor *c, const THTensor *a, int flip_a, const THTensor *b, int flip_b) {
  for (long i = 0; i < c->count; i++) {
    double total = get(c, i);
    for (long k = 0; k < a->size[!flip_a]; k++)
      total += cell(a, flip_a, i / c->size[1], k) * cell(b, flip_b, k, i % c->size[1]);
    set(c, i, total);
  }
}

const THBackend THCpu = {0, allocate, free, move, apply, uniform, sum, max, mode, topk,
                         indexAdd, addmm, multiply, sumAlong, topk};
