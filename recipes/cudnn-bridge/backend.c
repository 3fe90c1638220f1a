#define _GNU_SOURCE
#include "backend.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ANCHOR "libcudnn-bridge-anchor.so"

static Backend functions;
static char why_not_open[MESSAGE_SIZE];
static char anchor[PATH_MAX] = ANCHOR;

/* Runs as the bridge loads, before the program can change its folder or a link can move. */
__attribute__((constructor)) static void locate_anchor(void)
{
    Dl_info bridge;
    char path[PATH_MAX];
    if (dladdr(anchor, &bridge) && realpath(bridge.dli_fname, path))
        snprintf(anchor, sizeof anchor, "%s/" ANCHOR, dirname(path));
}

static void open_backend(void)
{
    /* Opened locally, so that its functions and ours, which have the same names, never meet. */
    void *library = dlopen(anchor, RTLD_LAZY | RTLD_LOCAL);
    size_t (*get_version)(void) = library ? dlsym(library, "cudnnGetVersion") : NULL;
    if (!get_version) {
        snprintf(why_not_open, sizeof why_not_open, "%s", dlerror());
        return;
    }

    /* 8.9.7 is 8907, and 9.1.0 is 90100. */
    size_t version = get_version();
    size_t major = version / (version < 10000 ? 1000 : 10000);
    if (major != 8 && major != 9) {
        snprintf(why_not_open, sizeof why_not_open, "it is version %zu, not 8 or 9", major);
        return;
    }

    functions.version = version;
#define FUNCTION(name, ...) functions.name = dlsym(library, #name);
    FUNCTION(cudnnGetErrorString, BackendStatus)
#include "backend.def"
}

const Backend *backend(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_backend);
    return &functions;
}

/* From Ampere on, the default math rounds the operands of a product of floats to TF32. */
Enum wanted_math(void)
{
    const char *tf32 = getenv("CUDNN_BRIDGE_TF32");
    return tf32 && strcmp(tf32, "1") == 0 ? DEFAULT_MATH : FMA_MATH;
}

Status unavailable(const char *function)
{
    if (*why_not_open)
        return fail(NOT_INITIALIZED, "the cuDNN bridge cannot open cuDNN: %s", why_not_open);
    return fail(NOT_SUPPORTED, "the cuDNN behind the bridge has no %s", function);
}

Status outcome(BackendStatus status)
{
    if (status == 0)
        return SUCCESS;
    const char *name = functions.cudnnGetErrorString ? functions.cudnnGetErrorString(status) : "";
    return fail(translate(status), "cuDNN reports %u %s", status, name);
}

/* Needs no backend: the rock asks for it while it loads, which must work on any machine. */
size_t cudnnGetVersion(void)
{
    return MAJOR == 5 ? 5110 : MAJOR == 6 ? 6021 : 7005;
}
