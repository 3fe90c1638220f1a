/* THCTensorMode.cu counts on another Thrust header to include this one, and none does now.
 * It is apart from torch7_cuda.h because only cutorch needs it, and it is slow to parse. */
#ifdef __CUDACC__
#include <thrust/iterator/constant_iterator.h>
#endif
