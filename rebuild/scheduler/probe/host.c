#include <cuda_runtime.h>

int rebuild_probe(void) { return cudaGetLastError(); }
