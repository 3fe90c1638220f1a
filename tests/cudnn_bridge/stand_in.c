/* A cuDNN 8 or 9 that computes nothing. A test sets its answers and reads what it was asked.

   cc -shared -fPIC -DVERSION=91002 -DCUDART=12010 -Wl,-soname,libcudnn.so.9 -o libcudnn.so.9 */

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef VERSION
#define VERSION 91002
#endif
#ifndef CUDART
#define CUDART 12010
#endif

enum { NOT_SUPPORTED = VERSION < 9000 ? 9 : 3000, ROOM = 32 };

typedef struct {
    int algorithm, status;
    float time;
    size_t memory;
    int determinism, math, reserved[3];
} Result;

/* Set by tests. */
int status;              /* of the calls that would compute */
Result ranking[ROOM];    /* what every estimate and trial gives */
int ranked;              /* how many of those there are */
long workspaces[ROOM];   /* by algorithm; negative if it is not supported */

size_t weight_bytes;     /* of every RNN */
size_t rnn_spaces[2][2]; /* the workspace and the reserve, for inference and for training */

/* Read by tests. */
int handles_alive, descriptors_alive;
char last_ranking_call[200], last_workspace_call[200], last_computing_call[400];

#define NOTE(place, format, ...) snprintf(place, sizeof place, "%s " format, __func__, __VA_ARGS__)

/* Tests pass small numbers where only the order of pointers matters. */
typedef size_t Any;

size_t cudnnGetVersion(void) { return VERSION; }
size_t cudnnGetCudartVersion(void) { return CUDART; }
const char *cudnnGetErrorString(int code) { return code ? "STAND_IN_FAILURE" : "STAND_IN_SUCCESS"; }

/* A call inside the library, which a function of the same name elsewhere could capture. */
size_t version_seen_from_inside(void) { return cudnnGetVersion(); }

typedef struct {
    int pad[2], stride[2], dilation[2], mode, type, math;
    double ceiling;
    int groups, rank, shape[3], strides[3];
    char text[100]; /* What an RNN's descriptors were set to. */
} Descriptor;

#define DESCRIPTOR(kind)                                  \
    int cudnnCreate##kind##Descriptor(Descriptor **d)     \
    {                                                     \
        __sync_add_and_fetch(&descriptors_alive, 1);      \
        return !(*d = calloc(1, sizeof **d));             \
    }                                                     \
    int cudnnDestroy##kind##Descriptor(Descriptor *d)     \
    {                                                     \
        __sync_sub_and_fetch(&descriptors_alive, 1);      \
        return free(d), 0;                                \
    }
DESCRIPTOR(Activation)
DESCRIPTOR(Convolution)
DESCRIPTOR(Filter)
DESCRIPTOR(RNN)
DESCRIPTOR(RNNData)
DESCRIPTOR(Tensor)

int cudnnSetTensorNdDescriptor(Descriptor *d, int type, int rank, int *shape, int *strides)
{
    d->type = type, d->rank = rank;
    memcpy(d->shape, shape, sizeof d->shape), memcpy(d->strides, strides, sizeof d->strides);
    return 0;
}

int cudnnGetTensorNdDescriptor(Descriptor *d, int room, int *type, int *rank, int *shape,
                               int *strides)
{
    *type = d->type, *rank = d->rank;
    memcpy(shape, d->shape, sizeof d->shape), memcpy(strides, d->strides, sizeof d->strides);
    return 0;
}

int cudnnSetFilterNdDescriptor(Descriptor *d, int type, int format, int rank, int *shape)
{
    return cudnnSetTensorNdDescriptor(d, type, rank, shape, shape);
}

int cudnnGetFilterNdDescriptor(Descriptor *d, int room, int *type, int *format, int *rank,
                               int *shape)
{
    return *format = 0, cudnnGetTensorNdDescriptor(d, room, type, rank, shape, (int[3]){0});
}

/* Handles. Like malloc, it gives out an address again as soon as that is free. */

static struct Handle { int alive; Any stream; } handles[1000];

/* Gives 1. What is no live handle ends the process, as it may in the real one. */
static Any known(Any handle)
{
    Any index = (handle - (Any)handles) / sizeof *handles;
    if (index >= sizeof handles / sizeof *handles || !handles[index].alive) {
        fputs("the stand-in got a handle that is destroyed, or not its own\n", stderr);
        abort();
    }
    return 1;
}

int cudnnCreate(struct Handle **handle)
{
    for (*handle = handles; __sync_lock_test_and_set(&(*handle)->alive, 1);)
        ++*handle;
    (*handle)->stream = 0;
    __sync_add_and_fetch(&handles_alive, 1);
    return 0;
}

#define WITH_HANDLE(action) (known((Any)handle), action, 0)
int cudnnSetStream(struct Handle *handle, Any s) { return WITH_HANDLE(handle->stream = s); }
int cudnnGetStream(struct Handle *handle, Any *s) { return WITH_HANDLE(*s = handle->stream); }

int cudnnDestroy(struct Handle *handle)
{
    return WITH_HANDLE((__sync_sub_and_fetch(&handles_alive, 1), handle->alive = 0));
}

int cudnnScaleTensor(Any handle, Any y, Any y_data, Any alpha) { return known(handle), status; }
int cudnnSetDropoutDescriptor(Any dropout, Any handle) { return known(handle), status; }

int cudnnBatchNormalizationForwardTraining(Any a, int b, Any c, Any d, Any e, Any f, Any g, Any h,
                                           Any i, Any j, Any k, double l, Any m, Any n, double o,
                                           Any p, Any q)
{
    NOTE(last_computing_call, "%zu %d %zu %zu %zu %zu %zu %zu %zu %zu %zu %g %zu %zu %g %zu %zu",
         known(a), b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q);
    return status;
}

/* Activation */

int cudnnSetActivationDescriptor(Descriptor *d, int mode, int nan, double ceiling)
{
    d->mode = mode, d->ceiling = ceiling;
    return 0;
}

int cudnnGetActivationDescriptor(Descriptor *d, int *mode, int *nan, double *ceiling)
{
    *mode = d->mode, *nan = 0, *ceiling = d->ceiling;
    return 0;
}

int cudnnActivationBackward(Any handle, Descriptor *d)
{
    NOTE(last_computing_call, "%zu %.17g", known(handle), d->ceiling);
    return status;
}

/* Convolution */

int cudnnSetConvolutionMathType(Descriptor *d, int math) { return d->math = math, 0; }
int cudnnGetConvolutionMathType(Descriptor *d, int *math) { return *math = d->math, 0; }

int cudnnSetConvolutionGroupCount(Descriptor *d, int count) { return d->groups = count, 0; }
int cudnnGetConvolutionGroupCount(Descriptor *d, int *count) { return *count = d->groups, 0; }

int cudnnSetConvolutionNdDescriptor(Descriptor *d, int rank, int *pad, int *stride, int *dilation,
                                    int mode, int type)
{
    *d = (Descriptor){{pad[0], pad[1]}, {stride[0], stride[1]}, {dilation[0], dilation[1]}, mode,
                      type};
    return 0;
}

int cudnnGetConvolution2dDescriptor(Descriptor *d, int *pad_h, int *pad_w, int *stride_h,
                                    int *stride_w, int *dilation_h, int *dilation_w, int *mode,
                                    int *type)
{
    *pad_h = d->pad[0], *pad_w = d->pad[1], *stride_h = d->stride[0], *stride_w = d->stride[1];
    *dilation_h = d->dilation[0], *dilation_w = d->dilation[1], *mode = d->mode, *type = d->type;
    return 0;
}

static int rank(int room, int *count, Result *results)
{
    if (status)
        return status;
    *count = ranked < room ? ranked : room;
    memcpy(results, ranking, *count * sizeof *results);
    return 0;
}

#define RANKING(name)                                                                             \
    int name(Any handle, Any a, Any b, Any convolution, Any c, int room, int *count, Result *out) \
    {                                                                                             \
        NOTE(last_ranking_call, "%zu %zu %zu %zu", known(handle), a, b, c);                       \
        return rank(room, count, out);                                                            \
    }

#define PASS(pass)                                                                                \
    RANKING(cudnnGetConvolution##pass##Algorithm_v7)                                              \
    RANKING(cudnnFindConvolution##pass##Algorithm)                                                \
    int cudnnFindConvolution##pass##AlgorithmEx(Any handle, Any a, Any a_data, Any b, Any b_data, \
                                                Any convolution, Any c, Any c_data, int room,     \
                                                int *count, Result *out, Any space, size_t size)  \
    {                                                                                             \
        NOTE(last_ranking_call, "%zu %zu %zu %zu %zu %zu %zu %zu %zu", known(handle), a, a_data,  \
             b, b_data, c, c_data, space, size);                                                  \
        return rank(room, count, out);                                                            \
    }                                                                                             \
    int cudnnGetConvolution##pass##WorkspaceSize(Any handle, Any a, Any b, Any convolution,       \
                                                 Any c, int algorithm, size_t *size)              \
    {                                                                                             \
        NOTE(last_workspace_call, "%zu %zu %zu %zu", known(handle), a, b, c);                     \
        *size = workspaces[algorithm];                                                            \
        return workspaces[algorithm] < 0 ? NOT_SUPPORTED : 0;                                     \
    }
PASS(Forward)
PASS(BackwardFilter)
PASS(BackwardData)

/* Recurrent layers */

int cudnnSetRNNDescriptor_v8(Descriptor *d, int algorithm, int cell, int bias, int direction,
                             int input_mode, int type, int precision, int math, int inputs,
                             int hidden, int projected, int layers, Any dropout, unsigned flags)
{
    snprintf(d->text, sizeof d->text, "%d,%d,%d,%d,%d,%d,%d,%d,%d,%d,%d,%d,%zu,%u", algorithm, cell,
             bias, direction, input_mode, type, precision, math, inputs, hidden, projected, layers,
             dropout, flags);
    return 0;
}

int cudnnSetRNNDataDescriptor(Descriptor *d, int type, int layout, int steps, int batch, int width,
                              int *lengths, Any padding)
{
    int used = sprintf(d->text, "%d,%d,%d,%d,%d,%zu", type, layout, steps, batch, width, padding);
    for (int i = 0; i < batch && used < 80; i++)
        used += sprintf(d->text + used, ",%d", lengths[i]);
    return 0;
}

int cudnnGetRNNWeightSpaceSize(Any handle, Any rnn, size_t *bytes)
{
    return WITH_HANDLE(*bytes = weight_bytes);
}

int cudnnGetRNNTempSpaceSizes(Any handle, Any rnn, int mode, Any x, size_t *work, size_t *reserve)
{
    return WITH_HANDLE((*work = rnn_spaces[mode][0], *reserve = rnn_spaces[mode][1]));
}

int cudnnGetRNNWeightParams(Any handle, Any rnn, int level, size_t bytes, Any w, int gate,
                            Descriptor *matrix, Any *matrix_at, Descriptor *bias, Any *bias_at)
{
    NOTE(last_computing_call, "%zu %d %zu %zu %d", known(handle), level, bytes, w, gate);
    *matrix = (Descriptor){.rank = 3, .shape = {1, 5, 7}}, *matrix_at = w + 100;
    *bias = (Descriptor){.rank = 3, .shape = {1, 5, 1}}, *bias_at = w + 200;
    return status;
}

#define SPACES Any w_bytes, Any w, Any work_bytes, Any work, Any reserve_bytes, Any reserve
#define NOTE_PASS(format, ...)                                                                 \
    (NOTE(last_computing_call, "%zu %s " format " %zu %zu %zu %zu %zu %zu", known(handle),     \
          rnn->text, __VA_ARGS__, w_bytes, w, work_bytes, work, reserve_bytes, reserve), status)

int cudnnRNNForward(Any handle, Descriptor *rnn, int mode, Any lengths, Descriptor *xs, Any x,
                    Descriptor *ys, Any y, Any h, Any hx, Any hy, Any c, Any cx, Any cy, SPACES)
{
    return NOTE_PASS("%d %zu %s %zu %s %zu %zu %zu %zu %zu %zu %zu", mode, lengths, xs->text, x,
                     ys->text, y, h, hx, hy, c, cx, cy);
}

int cudnnRNNBackwardData_v8(Any handle, Descriptor *rnn, Any lengths, Descriptor *ys, Any y, Any dy,
                            Descriptor *xs, Any dx, Any h, Any hx, Any dhy, Any dhx, Any c, Any cx,
                            Any dcy, Any dcx, SPACES)
{
    return NOTE_PASS("%zu %s %zu %zu %s %zu %zu %zu %zu %zu %zu %zu %zu %zu", lengths, ys->text, y,
                     dy, xs->text, dx, h, hx, dhy, dhx, c, cx, dcy, dcx);
}

int cudnnRNNBackwardWeights_v8(Any handle, Descriptor *rnn, int add, Any lengths, Descriptor *xs,
                               Any x, Any h, Any hx, Descriptor *ys, Any y, SPACES)
{
    return NOTE_PASS("%d %zu %s %zu %zu %zu %s %zu", add, lengths, xs->text, x, h, hx, ys->text, y);
}
