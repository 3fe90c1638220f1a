/* Compiles only if the bridge's idea of the real cuDNN is that of its headers. */

#include <cudnn.h>

#include "types.h"

#define FUNCTION(name, ...) \
    _Static_assert(__builtin_types_compatible_p(typeof(name), BackendStatus(__VA_ARGS__)), #name);
#include "backend.def"

#define SAME_PLACE(type, theirs, ours) (offsetof(type, theirs) == offsetof(BackendResult, ours))
#define SAME_LAYOUT(type)                                                                        \
    _Static_assert(sizeof(type) == sizeof(BackendResult) && SAME_PLACE(type, algo, algorithm) && \
                   SAME_PLACE(type, status, status) && SAME_PLACE(type, time, milliseconds) &&   \
                   SAME_PLACE(type, memory, workspace) && SAME_PLACE(type, mathType, math), #type);
SAME_LAYOUT(cudnnConvolutionFwdAlgoPerf_t)
SAME_LAYOUT(cudnnConvolutionBwdFilterAlgoPerf_t)
SAME_LAYOUT(cudnnConvolutionBwdDataAlgoPerf_t)

_Static_assert(DATA_FLOAT == CUDNN_DATA_FLOAT && DATA_DOUBLE == CUDNN_DATA_DOUBLE, "the types");
_Static_assert(CLIPPED_RELU == CUDNN_ACTIVATION_CLIPPED_RELU, "the activation");
_Static_assert(DEFAULT_MATH == CUDNN_DEFAULT_MATH && FMA_MATH == CUDNN_FMA_MATH, "the math");
_Static_assert(NCHW == CUDNN_TENSOR_NCHW, "the format");
_Static_assert(INFERENCE == CUDNN_FWD_MODE_INFERENCE && TRAINING == CUDNN_FWD_MODE_TRAINING &&
               STANDARD_RNN == CUDNN_RNN_ALGO_STANDARD && DOUBLE_BIAS == CUDNN_RNN_DOUBLE_BIAS &&
               BIDIRECTIONAL == CUDNN_BIDIRECTIONAL && ADD_GRADIENT == CUDNN_WGRAD_MODE_ADD &&
               PACKED_BY_STEP == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, "the RNNs");
