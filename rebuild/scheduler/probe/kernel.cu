#include <cmath>
#include <cstring>

__global__ void rebuild_probe(float *x) { x[threadIdx.x] = sqrtf(x[threadIdx.x]); }
