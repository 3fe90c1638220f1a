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

Handle real_handle(Handle handle)
{
    pthread_mutex_lock(&lock);
    Entry *entry = *link_to(handle);
    Handle real = entry ? entry->real : NULL;
    pthread_mutex_unlock(&lock);
    return real;
}

Status cudnnCreate(Handle *handle)
{
    if (!handle)
        return fail(BAD_PARAM, "there is no place for the handle");
    Entry *entry = malloc(sizeof *entry);
    if (!entry)
        return fail(ALLOC_FAILED, "there is no memory for a handle");
    Status status = CALL(cudnnCreate, &entry->real);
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
    Status status = entry ? CALL(cudnnDestroy, entry->real) : SUCCESS;
    free(entry);
    return status;
}

Status cudnnSetStream(Handle handle, Stream stream)
{
    Handle real = real_handle(handle);
    return real ? CALL(cudnnSetStream, real, stream) : SUCCESS;
}
