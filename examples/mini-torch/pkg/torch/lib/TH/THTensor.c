#include "TH.h"
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void (*error_handler)(const char *, void *);
static void *error_data;

void THSetErrorHandler(void (*handler)(const char *, void *), void *data) {
  error_handler = handler;
  error_data = data;
}

void _THError(const char *file, const int line, const char *fmt, ...) {
  char text[512], message[2048];
  va_list arguments;
  va_start(arguments, fmt);
  vsnprintf(text, sizeof text, fmt, arguments);
  va_end(arguments);
  snprintf(message, sizeof message, "%s at %s:%d", text, file, line);
  if (error_handler) error_handler(message, error_data);
  fprintf(stderr, "%s\n", message);
  exit(1);
}

struct THStorage { void *data; int users; };
static const size_t width[] = {sizeof(float), sizeof(double), sizeof(long), 2};

static long count_of(int dim, const long *size) {
  long count = dim > 0;
  for (int d = 0; d < dim; d++) count *= size[d];
  return count;
}

THTensor *THTensor_strided(const THTensor *t, long offset, int dim, const long *size,
                           const long *stride) {
  long count = count_of(dim, size);
  THTensor *view = malloc(sizeof *view);
  *view = *t;
  view->dim = count ? dim : 0;
  view->count = count;
  for (int d = 0; d < dim; d++) view->size[d] = size[d], view->stride[d] = stride[d];
  view->data = (char *)t->data + offset * width[t->type];
  view->storage->users++;
  return view;
}

THTensor *THTensor_view(const THTensor *t, long offset, int dim, const long *size) {
  long stride[TH_MAX_DIM];
  if (offset < 0 || offset + count_of(dim, size) > t->count) THError("the view is out of range");
  for (int d = dim - 1; d >= 0; d--) stride[d] = d == dim - 1 ? 1 : stride[d + 1] * size[d + 1];
  return THTensor_strided(t, offset, dim, size, stride);
}

int THTensor_isContiguous(const THTensor *t) {
  long expected = 1;
  for (int d = t->dim - 1; d >= 0; expected *= t->size[d--])
    if (t->size[d] > 1 && t->stride[d] != expected) return 0;
  return 1;
}

/* `index` counts the elements row by row. */
static void *address_of(const THTensor *t, long index) {
  long offset = 0;
  for (int d = t->dim - 1; d > 0; index /= t->size[d--]) offset += index % t->size[d] * t->stride[d];
  return (char *)t->data + (offset + index * t->stride[0]) * width[t->type];
}

THTensor *THTensor_new(const THBackend *backend, THType type, int dim, const long *size) {
  THTensor whole = {.backend = backend, .type = type, .count = count_of(dim, size)};
  /* Whole words, because atomics on a half touch its neighbour. */
  if (whole.count) whole.data = backend->allocate((whole.count * width[type] + 3) / 4 * 4);
  whole.storage = malloc(sizeof *whole.storage);
  *whole.storage = (struct THStorage){whole.data, 0};
  return THTensor_view(&whole, 0, dim, size);
}

void THTensor_free(THTensor *t) {
  if (--t->storage->users == 0) {
    if (t->storage->data) t->backend->release(t->storage->data);
    free(t->storage);
  }
  free(t);
}

static double from_half(unsigned short bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                : exponent     ? ldexp(1024 + fraction, exponent - 25)
                               : ldexp(fraction, -24);
  return bits >> 15 ? -size : size;
}

static unsigned short to_half(double value) {
  int sign = signbit(value) ? 0x8000 : 0;
  double size = fabs(value);
  if (!(size < 65520)) return sign | (isnan(size) ? 0x7e00 : 0x7c00);
  int exponent = size < 0x1p-14 ? -14 : ilogb(size);
  return sign | (((exponent + 14) << 10) + (int)rint(ldexp(size, 10 - exponent)));
}

typedef union { float f; double d; long l; unsigned short h; } Element;

double THTensor_get(const THTensor *t, long index) {
  Element e;
  t->backend->move(&e, address_of(t, index), width[t->type]);
  switch (t->type) {
    case TH_FLOAT: return e.f;
    case TH_DOUBLE: return e.d;
    case TH_LONG: return e.l;
    default: return from_half(e.h);
  }
}

void THTensor_set(THTensor *t, long index, double value) {
  Element e;
  switch (t->type) {
    case TH_FLOAT: e.f = value; break;
    case TH_DOUBLE: e.d = value; break;
    case TH_LONG: e.l = value; break;
    default: e.h = to_half(value);
  }
  t->backend->move(address_of(t, index), &e, width[t->type]);
}

static void copy_strided(THTensor *to, const THTensor *from) {
  THTensor *before = THTensor_new(from->backend, from->type, 1, &to->count);
  THTensor *after = THTensor_new(to->backend, to->type, 1, &to->count);
  from->backend->apply(before, TH_COPY, 0, from);
  THTensor_copy(after, before);
  to->backend->apply(to, TH_COPY, 0, after);
  THTensor_free(before);
  THTensor_free(after);
}

void THTensor_copy(THTensor *to, const THTensor *from) {
  if (to->count != from->count) THError("inconsistent tensor size");
  if (!to->count) return;
  if (!THTensor_isContiguous(to) || !THTensor_isContiguous(from)) {
    copy_strided(to, from);
    return;
  }
  if (to->type == from->type) {
    (to->backend->gpu ? to : from)->backend->move(to->data, from->data, to->count * width[to->type]);
    return;
  }
  /* Types are converted on the host. */
  THTensor *before = THTensor_new(&THCpu, from->type, 1, &to->count);
  THTensor *after = THTensor_new(&THCpu, to->type, 1, &to->count);
  THTensor_copy(before, from);
  for (long i = 0; i < to->count; i++) THTensor_set(after, i, THTensor_get(before, i));
  THTensor_copy(to, after);
  THTensor_free(before);
  THTensor_free(after);
}
