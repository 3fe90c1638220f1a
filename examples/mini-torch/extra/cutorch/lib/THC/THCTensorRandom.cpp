#include "THC.h"
#include <curand.h>

void THC_uniform(THTensor *t) {
  static curandGenerator_t generators[THC_MAX_DEVICES];
  auto &generator = generators[THC_device()];
  if (generator == nullptr)
    THCLibraryCheck(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10));
  if (t->type == TH_FLOAT)
    THCLibraryCheck(curandGenerateUniform(generator, static_cast<float *>(t->data), t->count));
  else if (t->type == TH_DOUBLE)
    THCLibraryCheck(curandGenerateUniformDouble(generator, static_cast<double *>(t->data), t->count));
  else
    THError("mini-torch draws only floats and doubles");
}
