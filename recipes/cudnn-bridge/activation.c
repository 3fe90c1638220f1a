/* The gradient of a clipped ReLU that ran in place.

   The backend passes the gradient wherever the input is at most the ceiling. In place, the output
   has replaced the input, so that holds for what was clipped too. A ceiling that is lower by the
   least amount stops the gradient there, as it should. */

#include "backend.h"

#include <float.h>

enum { MOST_DIMENSIONS = 8 };

/* Makes the lower descriptor if the activation is a clipped ReLU. The caller destroys it. */
static Status lower_ceiling(Activation activation, Tensor y, Activation *lowered)
{
    Enum mode, nan, type;
    double ceiling;
    Status status = CALL(cudnnGetActivationDescriptor, activation, &mode, &nan, &ceiling);
    if (status != SUCCESS || mode != CLIPPED_RELU)
        return status;

    int rank, shape[MOST_DIMENSIONS], strides[MOST_DIMENSIONS];
    status = CALL(cudnnGetTensorNdDescriptor, y, MOST_DIMENSIONS, &type, &rank, shape, strides);
    if (status == SUCCESS)
        status = CALL(cudnnCreateActivationDescriptor, lowered);
    if (status != SUCCESS)
        return status;

    /* Halves are compared as floats, so it is enough to undo the ceiling's rounding to a half. */
    double step = type == DATA_DOUBLE ? DBL_EPSILON : type == DATA_FLOAT ? FLT_EPSILON : 0x1p-11;
    return CALL(cudnnSetActivationDescriptor, *lowered, mode, nan, ceiling * (1 - step));
}

Status cudnnActivationBackward(Handle handle, Activation activation, In alpha, Tensor y, In y_data,
                               Tensor dy, In dy_data, Tensor x, In x_data, In beta, Tensor dx,
                               Out dx_data)
{
    Activation lowered = NULL;
    Status status = x_data == y_data ? lower_ceiling(activation, y, &lowered) : SUCCESS;
    if (status == SUCCESS)
        status = CALL(cudnnActivationBackward, handle, lowered ? lowered : activation, alpha, y,
                      y_data, dy, dy_data, x, x_data, beta, dx, dx_data);
    if (lowered)
        CALL(cudnnDestroyActivationDescriptor, lowered);
    return status;
}
