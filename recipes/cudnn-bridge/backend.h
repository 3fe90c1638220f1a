/* The backend is the real cuDNN. It is opened by the first call that needs it. */
#pragma once

#include "status.h"

/* A member is null if the backend lacks that function or could not be opened. */
typedef struct {
    size_t version;
    const char *(*cudnnGetErrorString)(BackendStatus);
#define FUNCTION(name, ...) BackendStatus (*name)(__VA_ARGS__);
#include "backend.def"
#undef FUNCTION
} Backend;

const Backend *backend(void);

/* The math type for convolutions and recurrent layers. */
Enum wanted_math(void);

/* Fails, saying why the backend has no such function. */
Status unavailable(const char *function);

/* Gives a backend's status in version 5's terms, and keeps its own words for the message. */
Status outcome(BackendStatus status);

/* Puts the backend's handle in the place of ours. It fails for one that is destroyed. */
Status resolve(Handle *handle);

#define CALL_AS_IS(name, ...) \
    (backend()->name ? outcome(backend()->name(__VA_ARGS__)) : unavailable(#name))

/* The same, but a first argument that is a handle is resolved. */
#define CALL(name, ...) CALL_RESOLVED(name, __VA_ARGS__)
#define CALL_RESOLVED(name, argument, ...)                                                    \
    ({                                                                                        \
        __auto_type head = argument;                                                          \
        Status resolved = _Generic(head, Handle: resolve((void *)&head), default: SUCCESS);   \
        resolved == SUCCESS ? CALL_AS_IS(name, head, ##__VA_ARGS__) : resolved;               \
    })
