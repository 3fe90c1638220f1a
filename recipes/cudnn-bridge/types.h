/* The types of cuDNN's interface. MAJOR is the version that this build stands in for: 5, 6 or 7.
   Callers hold the real cuDNN's own descriptors, except for that of an RNN. */
#pragma once

#include <stddef.h>

typedef struct cudnnContext *Handle;
typedef struct CUstream_st *Stream;
typedef struct cudnnActivationStruct *Activation;
typedef struct cudnnConvolutionStruct *Convolution;
typedef struct cudnnDropoutStruct *Dropout;
typedef struct cudnnFilterStruct *Filter;
typedef struct cudnnLRNStruct *Lrn;
typedef struct cudnnOpTensorStruct *Operation;
typedef struct cudnnPoolingStruct *Pooling;
typedef struct cudnnRNNStruct *Rnn;
typedef struct cudnnRNNDataStruct *Sequences;
typedef struct cudnnSpatialTransformerStruct *Transformer;
typedef struct cudnnTensorStruct *Tensor;

typedef const void *In; /* an array or a scalar that is read */
typedef void *Out;      /* an array that is written */
typedef unsigned Enum;  /* any enumeration whose values of version 5 still hold */

/* How a call ended, as versions 5 to 7 number it. */
typedef enum {
    SUCCESS,
    NOT_INITIALIZED,
    ALLOC_FAILED,
    BAD_PARAM,
    INTERNAL_ERROR,
    INVALID_VALUE,
    ARCH_MISMATCH,
    MAPPING_ERROR,
    EXECUTION_FAILED,
    NOT_SUPPORTED,
    LICENSE_ERROR,
} Status;

/* The same, as the real cuDNN numbers it. */
typedef unsigned BackendStatus;

/* How one algorithm fared, as our version reports it. */
typedef struct {
    Enum algorithm;
    Status status;
    float milliseconds;
    size_t workspace;
#if MAJOR >= 6
    Enum determinism;
    int reserved[4]; /* Version 7 has the math type first, where 0 is the default. */
#endif
} Result;

/* The same, as the real cuDNN reports it. It has three names for this one layout. */
typedef struct {
    Enum algorithm;
    BackendStatus status;
    float milliseconds;
    size_t workspace;
    Enum determinism;
    Enum math;
    int reserved[3];
} BackendResult;
typedef struct cudnnConvolutionFwdAlgoPerfStruct *ForwardResults;
typedef struct cudnnConvolutionBwdFilterAlgoPerfStruct *FilterResults;
typedef struct cudnnConvolutionBwdDataAlgoPerfStruct *DataResults;

enum { DATA_FLOAT, DATA_DOUBLE, DATA_HALF };
enum { NCHW };
enum { CLIPPED_RELU = 3 };
enum { DEFAULT_MATH = 0, FMA_MATH = 3 };
enum { INFERENCE, TRAINING };
enum { STANDARD_RNN = 0, DOUBLE_BIAS = 2, BIDIRECTIONAL = 1, PACKED_BY_STEP = 1, ADD_GRADIENT = 0 };

#define UNUSED __attribute__((unused))

/* Exports a function under another name, since versions gave one name to different forms. */
#define ALIAS(name, function) extern typeof(function) name __attribute__((alias(#function)))
