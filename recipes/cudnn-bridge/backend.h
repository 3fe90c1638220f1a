/* The backend is the real cuDNN. It is opened by the first call that needs it. */
#pragma once

#include "status.h"

/* A member is null if the backend lacks that function or could not be opened. */
typedef struct {
    const char *(*cudnnGetErrorString)(BackendStatus);
#define FUNCTION(name, ...) BackendStatus (*name)(__VA_ARGS__);
#include "backend.def"
#undef FUNCTION
} Backend;

const Backend *backend(void);

/* Fails, saying why the backend has no such function. */
Status unavailable(const char *function);

/* Gives a backend's status in version 5's terms, and keeps its own words for the message. */
Status outcome(BackendStatus status);

/* The backend's handle for one of ours. Once that is destroyed it is null, which cuDNN refuses. */
Handle real_handle(Handle handle);

#define CALL(name, ...) \
    (backend()->name ? outcome(backend()->name(__VA_ARGS__)) : unavailable(#name))
