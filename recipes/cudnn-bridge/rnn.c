/* Recurrent layers, whose old interface cuDNN 9 has dropped.

   The old one tells the input's size and the sequences' lengths with each call, through one
   descriptor for each time step. So our descriptor remembers its settings, and sets the backend's
   whenever the steps change. The flat weights have the same order in both, and need no copy. */

#include "backend.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_STEPS = 65535, RANK = 3 };

/* Before this version, the backend wants a copy of the lengths on the device. */
enum { OLDEST_BACKEND = 8901 };
#define NO_DEVICE_LENGTHS NULL

typedef struct {
    int hidden_size, layers;
    Dropout dropout;
    Enum input_mode, direction, cell;
} Settings;

typedef struct {
    Enum type;
    int batch, width;
} Step;

/* What callers hold. Every call may change it, so it is for one thread, as it is in the rock. */
typedef struct {
    Settings settings;
    Rnn rnn;
    Sequences x, y;
    size_t weight_bytes, bytes_to_infer;
    /* What the backend's are set for. A count of 0 means nothing. */
    int count, *lengths;
    Step first;
} Layer;

typedef const Tensor *Steps;

#define CLEANUP(function) __attribute__((cleanup(function)))
#define TRY(action)            \
    do {                       \
        Status tried = action; \
        if (tried != SUCCESS)  \
            return tried;      \
    } while (0)

/* Our descriptor */

Status cudnnDestroyRNNDescriptor(Layer *layer)
{
    if (!layer)
        return SUCCESS;
    if (layer->rnn)
        CALL(cudnnDestroyRNNDescriptor, layer->rnn);
    if (layer->x)
        CALL(cudnnDestroyRNNDataDescriptor, layer->x);
    if (layer->y)
        CALL(cudnnDestroyRNNDataDescriptor, layer->y);
    free(layer->lengths);
    free(layer);
    return SUCCESS;
}

static Status create_descriptors(Layer *layer)
{
    TRY(CALL(cudnnCreateRNNDescriptor, &layer->rnn));
    if (backend()->version < OLDEST_BACKEND)
        return fail(NOT_SUPPORTED, "recurrent layers need cuDNN 8.9.1 or later behind the bridge");
    TRY(CALL(cudnnCreateRNNDataDescriptor, &layer->x));
    return CALL(cudnnCreateRNNDataDescriptor, &layer->y);
}

Status cudnnCreateRNNDescriptor(Layer **place)
{
    if (!place)
        return fail(BAD_PARAM, "there is no place for the descriptor");
    Layer *layer = calloc(1, sizeof *layer);
    if (!layer)
        return fail(ALLOC_FAILED, "there is no memory for a descriptor");
    Status status = create_descriptors(layer);
    if (status == SUCCESS)
        *place = layer;
    else
        cudnnDestroyRNNDescriptor(layer);
    return status;
}

/* The input's descriptors tell the type again. */
static Status remember(Layer *layer, int hidden_size, int layers, Dropout dropout, Enum input_mode,
                       Enum direction, Enum cell, Enum type UNUSED)
{
    if (!layer || hidden_size < 1 || layers < 1)
        return fail(BAD_PARAM, "an RNN needs a descriptor, a hidden size and at least one layer");
    layer->settings = (Settings){hidden_size, layers, dropout, input_mode, direction, cell};
    layer->count = 0;
    return SUCCESS;
}

#if MAJOR >= 6
/* The algorithms differ only in speed, and the standard one does every layer on every GPU. */
Status cudnnSetRNNDescriptor_v6(Handle handle, Layer *layer, int hidden_size, int layers,
                                Dropout dropout, Enum input_mode, Enum direction, Enum cell,
                                Enum algorithm UNUSED, Enum type)
{
    TRY(resolve(&handle));
    return remember(layer, hidden_size, layers, dropout, input_mode, direction, cell, type);
}
#endif

#if MAJOR >= 7
ALIAS(cudnnSetRNNDescriptor, cudnnSetRNNDescriptor_v6);
ALIAS(cudnnSetRNNDescriptor_v5, remember);
#else
ALIAS(cudnnSetRNNDescriptor, remember);
#endif

/* From the settings and the steps to the backend's descriptors */

static Status read_step(Tensor tensor, Step *step)
{
    int rank, shape[RANK], strides[RANK];
    TRY(CALL(cudnnGetTensorNdDescriptor, tensor, RANK, &step->type, &rank, shape, strides));
    if (rank != RANK || shape[2] != 1 || strides[0] != shape[1] || strides[1] != 1)
        return fail(BAD_PARAM, "a step of an RNN must be batch x size x 1, with no gaps");
    step->batch = shape[0], step->width = shape[1];
    return SUCCESS;
}

/* A sequence lasts for as long as the steps' batches reach it. */
static Status read_lengths(int count, Steps steps, Step first, int *lengths)
{
    int running = first.batch;
    for (int t = 1; t < count; t++) {
        Step step;
        TRY(read_step(steps[t], &step));
        if (step.batch > running || step.width != first.width || step.type != first.type)
            return fail(BAD_PARAM, "step %d of an RNN has a larger batch than the one before it, "
                                   "or another size or type", t + 1);
        while (running > step.batch)
            lengths[--running] = t;
    }
    while (running > 0)
        lengths[--running] = count;
    return SUCCESS;
}

static Status set_descriptors(Handle handle, Layer *layer, int count, Step first, int *lengths)
{
    Settings s = layer->settings;
    Enum precision = first.type == DATA_HALF ? DATA_FLOAT : first.type;
    int output_width = s.hidden_size * (s.direction == BIDIRECTIONAL ? 2 : 1);
    TRY(CALL(cudnnSetRNNDescriptor_v8, layer->rnn, STANDARD_RNN, s.cell, DOUBLE_BIAS, s.direction,
             s.input_mode, first.type, precision, wanted_math(), first.width, s.hidden_size,
             s.hidden_size, s.layers, s.dropout, 0));
    TRY(CALL(cudnnSetRNNDataDescriptor, layer->x, first.type, PACKED_BY_STEP, count, first.batch,
             first.width, lengths, NULL));
    TRY(CALL(cudnnSetRNNDataDescriptor, layer->y, first.type, PACKED_BY_STEP, count, first.batch,
             output_width, lengths, NULL));
    size_t unused;
    TRY(CALL(cudnnGetRNNTempSpaceSizes, handle, layer->rnn, INFERENCE, layer->x,
             &layer->bytes_to_infer, &unused));
    return CALL(cudnnGetRNNWeightSpaceSize, handle, layer->rnn, &layer->weight_bytes);
}

static Status prepare(Handle handle, Layer *layer, int count, Steps steps)
{
    if (!layer || !layer->settings.layers)
        return fail(BAD_PARAM, "the RNN's descriptor is not set");
    if (!steps || count < 1 || count > MOST_STEPS)
        return fail(BAD_PARAM, "an RNN takes 1 to %d steps, not %d", MOST_STEPS, count);

    Step first;
    TRY(read_step(steps[0], &first));
    size_t bytes = first.batch * sizeof(int);
    int *lengths = malloc(bytes);
    if (!lengths)
        return fail(ALLOC_FAILED, "there is no memory for the sequences' lengths");

    Status status = read_lengths(count, steps, first, lengths);
    /* Setting them for every call would make a layer that takes one step a tenth slower. */
    int same = count == layer->count && memcmp(&first, &layer->first, sizeof first) == 0;
    if (status == SUCCESS && !(same && memcmp(lengths, layer->lengths, bytes) == 0))
        status = set_descriptors(handle, layer, count, first, lengths);
    free(layer->lengths);
    layer->count = status == SUCCESS ? count : 0;
    layer->first = first;
    layer->lengths = lengths;
    return status;
}

/* The weights of a saved model come with their own count, which nobody else checks. */
static Status check_weights(const Layer *layer, Filter weights)
{
    Enum type, format;
    int rank, shape[RANK];
    TRY(CALL(cudnnGetFilterNdDescriptor, weights, RANK, &type, &format, &rank, shape));
    size_t width = type == DATA_DOUBLE ? 8 : type == DATA_HALF ? 2 : 4;
    size_t count = rank == RANK ? (size_t)shape[0] * shape[1] * shape[2] : 0;
    if (count * width != layer->weight_bytes)
        return fail(BAD_PARAM, "this RNN needs %zu weights, and has %zu",
                    layer->weight_bytes / width, count);
    return SUCCESS;
}

/* Sizes, and the places of the weights */

Status cudnnGetRNNParamsSize(Handle handle, Layer *layer, Tensor x, size_t *bytes, Enum type UNUSED)
{
    TRY(prepare(handle, layer, 1, &x));
    return CALL(cudnnGetRNNWeightSpaceSize, handle, layer->rnn, bytes);
}

/* The caller does not say whether it will train. */
Status cudnnGetRNNWorkspaceSize(Handle handle, Layer *layer, int count, Steps x, size_t *bytes)
{
    TRY(prepare(handle, layer, count, x));
    size_t unused;
    TRY(CALL(cudnnGetRNNTempSpaceSizes, handle, layer->rnn, TRAINING, layer->x, bytes, &unused));
    if (*bytes < layer->bytes_to_infer)
        *bytes = layer->bytes_to_infer;
    return SUCCESS;
}

Status cudnnGetRNNTrainingReserveSize(Handle handle, Layer *layer, int count, Steps x,
                                      size_t *bytes)
{
    TRY(prepare(handle, layer, count, x));
    size_t unused;
    return CALL(cudnnGetRNNTempSpaceSizes, handle, layer->rnn, TRAINING, layer->x, &unused, bytes);
}

typedef enum { MATRIX, BIAS } Part;

static void destroy_tensor(Tensor *tensor)
{
    if (*tensor)
        CALL(cudnnDestroyTensorDescriptor, *tensor);
}

/* The backend describes both parts at once, as tensors. The caller wants one, as a filter. */
static Status locate(Part part, Handle handle, Layer *layer, int level, Tensor x, Filter w,
                     In w_data, int gate, Filter filter, void **address)
{
    TRY(prepare(handle, layer, 1, &x));
    TRY(check_weights(layer, w));
    Tensor matrix CLEANUP(destroy_tensor) = NULL, bias CLEANUP(destroy_tensor) = NULL;
    TRY(CALL(cudnnCreateTensorDescriptor, &matrix));
    TRY(CALL(cudnnCreateTensorDescriptor, &bias));
    void *other;
    TRY(CALL(cudnnGetRNNWeightParams, handle, layer->rnn, level, layer->weight_bytes, w_data, gate,
             matrix, part == MATRIX ? address : &other, bias, part == BIAS ? address : &other));

    Enum type;
    int rank, shape[RANK], strides[RANK];
    TRY(CALL(cudnnGetTensorNdDescriptor, part == MATRIX ? matrix : bias, RANK, &type, &rank, shape,
             strides));
    return CALL(cudnnSetFilterNdDescriptor, filter, type, NCHW, rank, shape);
}

Status cudnnGetRNNLinLayerMatrixParams(Handle handle, Layer *layer, int level, Tensor x,
                                       Filter w, In w_data, int gate, Filter matrix, void **address)
{
    return locate(MATRIX, handle, layer, level, x, w, w_data, gate, matrix, address);
}

Status cudnnGetRNNLinLayerBiasParams(Handle handle, Layer *layer, int level, Tensor x,
                                     Filter w, In w_data, int gate, Filter bias, void **address)
{
    return locate(BIAS, handle, layer, level, x, w, w_data, gate, bias, address);
}

/* The passes. The backend takes one descriptor for all hidden states and one for all cell states,
   and the shape of the output follows from that of the input. */

Status cudnnRNNForwardInference(Handle handle, Layer *layer, int count, Steps x,
                                In x_data, Tensor hx, In hx_data, Tensor cx, In cx_data, Filter w,
                                In w_data, Steps y UNUSED, Out y_data, Tensor hy UNUSED,
                                Out hy_data, Tensor cy UNUSED, Out cy_data, Out workspace,
                                size_t workspace_bytes)
{
    TRY(prepare(handle, layer, count, x));
    TRY(check_weights(layer, w));
    return CALL(cudnnRNNForward, handle, layer->rnn, INFERENCE, NO_DEVICE_LENGTHS, layer->x, x_data,
                layer->y, y_data, hx, hx_data, hy_data, cx, cx_data, cy_data, layer->weight_bytes,
                w_data, workspace_bytes, workspace, 0, NULL);
}

Status cudnnRNNForwardTraining(Handle handle, Layer *layer, int count, Steps x,
                               In x_data, Tensor hx, In hx_data, Tensor cx, In cx_data, Filter w,
                               In w_data, Steps y UNUSED, Out y_data, Tensor hy UNUSED, Out hy_data,
                               Tensor cy UNUSED, Out cy_data, Out workspace, size_t workspace_bytes,
                               Out reserve, size_t reserve_bytes)
{
    TRY(prepare(handle, layer, count, x));
    TRY(check_weights(layer, w));
    return CALL(cudnnRNNForward, handle, layer->rnn, TRAINING, NO_DEVICE_LENGTHS, layer->x, x_data,
                layer->y, y_data, hx, hx_data, hy_data, cx, cx_data, cy_data, layer->weight_bytes,
                w_data, workspace_bytes, workspace, reserve_bytes, reserve);
}

Status cudnnRNNBackwardData(Handle handle, Layer *layer, int count, Steps y UNUSED,
                            In y_data, Steps dy UNUSED, In dy_data, Tensor dhy UNUSED, In dhy_data,
                            Tensor dcy UNUSED, In dcy_data, Filter w, In w_data, Tensor hx,
                            In hx_data, Tensor cx, In cx_data, Steps dx, Out dx_data,
                            Tensor dhx UNUSED, Out dhx_data, Tensor dcx UNUSED, Out dcx_data,
                            Out workspace, size_t workspace_bytes, Out reserve,
                            size_t reserve_bytes)
{
    TRY(prepare(handle, layer, count, dx));
    TRY(check_weights(layer, w));
    return CALL(cudnnRNNBackwardData_v8, handle, layer->rnn, NO_DEVICE_LENGTHS, layer->y, y_data,
                dy_data, layer->x, dx_data, hx, hx_data, dhy_data, dhx_data, cx, cx_data, dcy_data,
                dcx_data, layer->weight_bytes, w_data, workspace_bytes, workspace, reserve_bytes,
                reserve);
}

Status cudnnRNNBackwardWeights(Handle handle, Layer *layer, int count, Steps x,
                               In x_data, Tensor hx, In hx_data, Steps y UNUSED, In y_data,
                               Out workspace, size_t workspace_bytes, Filter dw, Out dw_data,
                               Out reserve, size_t reserve_bytes)
{
    TRY(prepare(handle, layer, count, x));
    TRY(check_weights(layer, dw));
    return CALL(cudnnRNNBackwardWeights_v8, handle, layer->rnn, ADD_GRADIENT, NO_DEVICE_LENGTHS,
                layer->x, x_data, hx, hx_data, layer->y, y_data, layer->weight_bytes, dw_data,
                workspace_bytes, workspace, reserve_bytes, reserve);
}
