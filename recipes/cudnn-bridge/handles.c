/* Handles, which the rock goes on using after it has destroyed them.

   It sets a handle's stream before every call, those in finalisers too, and destroys its handles
   in a finaliser that may run first. By then another thread may have got the same address from
   the backend. So callers get serial numbers, which are never given out twice. */

#include "backend.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct Entry {
    Handle number, real;
    struct Entry *next;
} Entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Entry *alive;
static uintptr_t last_number;

/* The link to a handle's entry, or the list's end. The caller holds the lock. */
static Entry **link_to(Handle handle)
{
    Entry **link = &alive;
    while (*link && (*link)->number != handle)
        link = &(*link)->next;
    return link;
}

/* Null once it is destroyed. */
static Handle real_handle(Handle handle)
{
    pthread_mutex_lock(&lock);
    Entry *entry = *link_to(handle);
    Handle real = entry ? entry->real : NULL;
    pthread_mutex_unlock(&lock);
    return real;
}

Status resolve(Handle *handle)
{
    *handle = real_handle(*handle);
    return *handle ? SUCCESS : fail(BAD_PARAM, "the handle is destroyed, or was never made");
}

Status cudnnCreate(Handle *handle)
{
    if (!handle)
        return fail(BAD_PARAM, "there is no place for the handle");
    Entry *entry = malloc(sizeof *entry);
    if (!entry)
        return fail(ALLOC_FAILED, "there is no memory for a handle");
    Status status = CALL_AS_IS(cudnnCreate, &entry->real);
    if (status != SUCCESS) {
        free(entry);
        return status;
    }
    pthread_mutex_lock(&lock);
    *handle = entry->number = (Handle)++last_number;
    entry->next = alive;
    alive = entry;
    pthread_mutex_unlock(&lock);
    return SUCCESS;
}

Status cudnnDestroy(Handle handle)
{
    pthread_mutex_lock(&lock);
    Entry **link = link_to(handle), *entry = *link;
    if (entry)
        *link = entry->next;
    pthread_mutex_unlock(&lock);
    Status status = entry ? CALL_AS_IS(cudnnDestroy, entry->real) : SUCCESS;
    free(entry);
    return status;
}

Status cudnnSetStream(Handle handle, Stream stream)
{
    Handle real = real_handle(handle);
    return real ? CALL_AS_IS(cudnnSetStream, real, stream) : SUCCESS;
}

/* The one function whose handle does not come first. */
Status cudnnSetDropoutDescriptor(Dropout dropout, Handle handle, float share, Out states,
                                 size_t size, unsigned long long seed)
{
    Status status = resolve(&handle);
    if (status != SUCCESS)
        return status;
    return CALL_AS_IS(cudnnSetDropoutDescriptor, dropout, handle, share, states, size, seed);
}
