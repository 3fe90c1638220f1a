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

/* Read by tests. */
int handles_alive;
char last_ranking_call[200], last_workspace_call[200], last_computing_call[200];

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
} Descriptor;

#define DESCRIPTOR(kind)                                                               \
    int cudnnCreate##kind(Descriptor **d) { return !(*d = calloc(1, sizeof **d)); }    \
    int cudnnDestroy##kind(Descriptor *d) { return free(d), 0; }
DESCRIPTOR(ActivationDescriptor)
DESCRIPTOR(ConvolutionDescriptor)
DESCRIPTOR(TensorDescriptor)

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

int cudnnGetTensorNdDescriptor(Descriptor *d, int room, int *type) { return *type = d->type, 0; }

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
