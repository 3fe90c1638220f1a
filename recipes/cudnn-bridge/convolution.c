/* Convolution descriptors, which gained dilation in version 6, and groups and a math type in 7. */

#include "backend.h"

Status cudnnSetConvolutionNdDescriptor(Convolution convolution, int dimensions, const int *pad,
                                       const int *stride, const int *dilation, Enum mode, Enum type)
{
    Status status = CALL(cudnnSetConvolutionNdDescriptor, convolution, dimensions, pad, stride,
                         dilation, mode, type);
    if (status != SUCCESS)
        return status;

    /* In version 5 that argument was for upscaling, which it refused. */
    for (int i = 0; i < dimensions; i++)
        if (MAJOR == 5 && dilation[i] != 1)
            return fail(NOT_SUPPORTED, "cuDNN 5 takes no upscale other than 1");

    return CALL(cudnnSetConvolutionMathType, convolution, wanted_math());
}

#if MAJOR >= 7
/* No math type of version 7 allowed TF32, and today all of them do. The rock sets one on every
   convolution. */
Status cudnnSetConvolutionMathType(Convolution convolution, Enum math UNUSED)
{
    return CALL(cudnnSetConvolutionMathType, convolution, wanted_math());
}

Status cudnnSetConvolutionGroupCount(Convolution convolution, int groups)
{
    return CALL(cudnnSetConvolutionGroupCount, convolution, groups);
}
#endif

Status cudnnSetConvolution2dDescriptor_v5(Convolution convolution, int pad_h, int pad_w,
                                          int stride_h, int stride_w, int upscale_h, int upscale_w,
                                          Enum mode, Enum type)
{
    int pad[] = {pad_h, pad_w}, stride[] = {stride_h, stride_w}, upscale[] = {upscale_h, upscale_w};
    return cudnnSetConvolutionNdDescriptor(convolution, 2, pad, stride, upscale, mode, type);
}

Status cudnnGetConvolution2dDescriptor_v5(Convolution convolution, int *pad_h, int *pad_w,
                                          int *stride_h, int *stride_w, int *upscale_h,
                                          int *upscale_w, Enum *mode, Enum *type)
{
    return CALL(cudnnGetConvolution2dDescriptor, convolution, pad_h, pad_w, stride_h, stride_w,
                upscale_h, upscale_w, mode, type);
}

#if MAJOR >= 6
ALIAS(cudnnSetConvolution2dDescriptor, cudnnSetConvolution2dDescriptor_v5);
ALIAS(cudnnGetConvolution2dDescriptor, cudnnGetConvolution2dDescriptor_v5);
#else
/* In version 5 the names without a suffix had no argument for the type of the arithmetic. */

Status cudnnSetConvolution2dDescriptor(Convolution convolution, int pad_h, int pad_w, int stride_h,
                                       int stride_w, int upscale_h, int upscale_w, Enum mode)
{
    return cudnnSetConvolution2dDescriptor_v5(convolution, pad_h, pad_w, stride_h, stride_w,
                                              upscale_h, upscale_w, mode, DATA_FLOAT);
}

Status cudnnGetConvolution2dDescriptor(Convolution convolution, int *pad_h, int *pad_w,
                                       int *stride_h, int *stride_w, int *upscale_h, int *upscale_w,
                                       Enum *mode)
{
    Enum type;
    return cudnnGetConvolution2dDescriptor_v5(convolution, pad_h, pad_w, stride_h, stride_w,
                                              upscale_h, upscale_w, mode, &type);
}
#endif
