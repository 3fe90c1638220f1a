/* The CPU's layers for images. spatial.lua has checked the shapes. */
#include "luaT.h"
#include "THNN.h"
#include <math.h>

#define get THTensor_get
#define argument(index) luaT_checklike(L, index, luaT_checktensor(L, 1))

static void add(THTensor *t, long at, double value) { THTensor_set(t, at, get(t, at) + value); }
static long area(const THTensor *t) { return t->size[2] * t->size[3]; }
static long planeOf(const THTensor *t, long at) { return at / area(t) % t->size[1]; }

/* The input element that tap k of a filter meets for output element o; -1 in the padding. */
static long tapped(const THTensor *input, const THTensor *weight, long o, long k) {
  long width = input->size[3], sample = o / area(input) / weight->size[0];
  long y = o % area(input) / width + k % area(weight) / weight->size[3] - weight->size[2] / 2;
  long x = o % width + k % weight->size[3] - weight->size[3] / 2;
  if (y < 0 || y >= input->size[2] || x < 0 || x >= width) return -1;
  return (sample * input->size[1] + k / area(weight)) * area(input) + y * width + x;
}

int THNN_SpatialConvolution_updateOutput(lua_State *L) {
  THTensor *input = argument(1), *output = argument(2), *weight = argument(3), *bias = argument(4);
  long taps = weight->count / weight->size[0];
  for (long o = 0; o < output->count; o++) {
    long plane = planeOf(output, o);
    THTensor_set(output, o, get(bias, plane));
    for (long k = 0, i; k < taps; k++)
      if ((i = tapped(input, weight, o, k)) >= 0)
        add(output, o, get(input, i) * get(weight, plane * taps + k));
  }
  return 0;
}

int THNN_SpatialConvolution_backward(lua_State *L) {
  THTensor *input = argument(1), *gradOutput = argument(2), *gradInput = argument(3);
  THTensor *weight = argument(4), *gradWeight = argument(5), *gradBias = argument(6);
  long taps = weight->count / weight->size[0];
  for (long o = 0; o < gradOutput->count; o++) {
    long plane = planeOf(gradOutput, o);
    add(gradBias, plane, get(gradOutput, o));
    for (long k = 0, i; k < taps; k++)
      if ((i = tapped(input, weight, o, k)) >= 0) {
        add(gradInput, i, get(gradOutput, o) * get(weight, plane * taps + k));
        add(gradWeight, plane * taps + k, get(gradOutput, o) * get(input, i));
      }
  }
  return 0;
}

#define FOR_PLANE(i, t, plane) for (long i = 0; i < (t)->count; i++) if (planeOf(t, i) == plane)

static void moments(const THTensor *input, long plane, double *mean, double *scale) {
  double count = input->count / input->size[1], variance = 0;
  *mean = 0;
  FOR_PLANE(i, input, plane) *mean += get(input, i) / count;
  FOR_PLANE(i, input, plane) variance += pow(get(input, i) - *mean, 2) / count;
  *scale = 1 / sqrt(variance + 1e-5);
}

int THNN_SpatialBatchNormalization_updateOutput(lua_State *L) {
  THTensor *input = argument(1), *output = argument(2), *weight = argument(3), *bias = argument(4);
  for (long p = 0; p < weight->count; p++) {
    double mean, scale;
    moments(input, p, &mean, &scale);
    FOR_PLANE(i, input, p)
      THTensor_set(output, i, (get(input, i) - mean) * scale * get(weight, p) + get(bias, p));
  }
  return 0;
}

int THNN_SpatialBatchNormalization_backward(lua_State *L) {
  THTensor *input = argument(1), *gradOutput = argument(2), *gradInput = argument(3);
  THTensor *weight = argument(4), *gradWeight = argument(5), *gradBias = argument(6);
  for (long p = 0; p < weight->count; p++) {
    double mean, scale, count = input->count / weight->count, total = 0, along = 0;
    moments(input, p, &mean, &scale);
    FOR_PLANE(i, input, p) {
      total += get(gradOutput, i);
      along += get(gradOutput, i) * (get(input, i) - mean) * scale;
    }
    FOR_PLANE(i, input, p) {
      double shared = (total + along * (get(input, i) - mean) * scale) / count;
      add(gradInput, i, (get(gradOutput, i) - shared) * scale * get(weight, p));
    }
    add(gradWeight, p, along);
    add(gradBias, p, total);
  }
  return 0;
}

/* The output element whose window holds input element i. */
static long windowOf(const THTensor *input, const THTensor *output, long i) {
  long y = i % area(input) / input->size[3] * output->size[2] / input->size[2];
  long x = i % input->size[3] * output->size[3] / input->size[3];
  return i / area(input) * area(output) + y * output->size[3] + x;
}

int THNN_SpatialAveragePooling_updateOutput(lua_State *L) {
  THTensor *input = argument(1), *output = argument(2);
  THCpu.apply(output, TH_FILL, 0, output);
  for (long i = 0; i < input->count; i++)
    add(output, windowOf(input, output, i), get(input, i) * area(output) / area(input));
  return 0;
}

int THNN_SpatialAveragePooling_backward(lua_State *L) {
  THTensor *input = argument(1), *gradOutput = argument(2), *gradInput = argument(3);
  for (long i = 0; i < input->count; i++)
    add(gradInput, i, get(gradOutput, windowOf(input, gradOutput, i)) * area(gradOutput) / area(input));
  return 0;
}
