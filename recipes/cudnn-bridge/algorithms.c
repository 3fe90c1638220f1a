/* The choice of a convolution's algorithm: by estimate ("Get") or by trial ("Find").

   Either way the backend ranks all that it has, and we pass on what version 5 could have said. */

#include "backend.h"

#include <stdint.h>

typedef enum { FORWARD, BACKWARD_FILTER, BACKWARD_DATA } Pass;
typedef enum { NO_WORKSPACE, PREFER_FASTEST, WITHIN_LIMIT } Preference;

#define BIT(algorithm) (1u << (algorithm))
#define UP_TO(algorithm) (BIT((algorithm) + 1) - 1)

/* The rock has names for no others, in any of its branches. */
static const unsigned algorithms_of_version_5[] = {
    [FORWARD] = UP_TO(7),
    [BACKWARD_FILTER] = UP_TO(3) | BIT(5),
    [BACKWARD_DATA] = UP_TO(5),
};

/* One pass of y = x * w. In a backward pass two of the three stand for their gradients. */
typedef struct {
    Pass pass;
    Handle handle;
    Tensor x;
    Filter w;
    Convolution convolution;
    Tensor y;
} Problem;

/* Room for every algorithm under every math type. */
enum { CAPACITY = 32 };

/* The backend's results, best first. */
typedef struct {
    int count;
    BackendResult results[CAPACITY];
} Ranking;

/* The three arguments by which the backend fills one. */
#define INTO(ranking) CAPACITY, &(ranking).count, (void *)(ranking).results

/* Leaves one result for each algorithm of version 5. Those under another math type go, because
   the caller has no way to select it: they would promise a time and a size that do not hold. */
static Status narrow(Ranking *ranking, Pass pass, Convolution convolution)
{
    Enum math;
    Status status = CALL(cudnnGetConvolutionMathType, convolution, &math);
    if (status != SUCCESS)
        return status;

    unsigned wanted = algorithms_of_version_5[pass];
    int kept = 0;
    for (int i = 0; i < ranking->count; i++) {
        BackendResult result = ranking->results[i];
        if (result.math == math && result.algorithm < 32 && wanted & BIT(result.algorithm)) {
            wanted &= ~BIT(result.algorithm);
            ranking->results[kept++] = result;
        }
    }
    ranking->count = kept;
    return SUCCESS;
}

/* By estimate */

static Status estimate(Problem p, Ranking *ranking)
{
    switch (p.pass) {
    case FORWARD:
        return CALL(cudnnGetConvolutionForwardAlgorithm_v7, p.handle, p.x, p.w, p.convolution, p.y,
                    INTO(*ranking));
    case BACKWARD_FILTER:
        return CALL(cudnnGetConvolutionBackwardFilterAlgorithm_v7, p.handle, p.x, p.y,
                    p.convolution, p.w, INTO(*ranking));
    default:
        return CALL(cudnnGetConvolutionBackwardDataAlgorithm_v7, p.handle, p.w, p.y, p.convolution,
                    p.x, INTO(*ranking));
    }
}

static Status workspace_size(Problem p, Enum algorithm, size_t *size)
{
    switch (p.pass) {
    case FORWARD:
        return CALL(cudnnGetConvolutionForwardWorkspaceSize, p.handle, p.x, p.w, p.convolution, p.y,
                    algorithm, size);
    case BACKWARD_FILTER:
        return CALL(cudnnGetConvolutionBackwardFilterWorkspaceSize, p.handle, p.x, p.y,
                    p.convolution, p.w, algorithm, size);
    default:
        return CALL(cudnnGetConvolutionBackwardDataWorkspaceSize, p.handle, p.w, p.y, p.convolution,
                    p.x, algorithm, size);
    }
}

/* Takes the best that fits. Version 5 always had one that needs no workspace, and today's may
   not; then the smallest is taken, since callers ask for its size before they use it. */
static Status choose(Problem problem, Preference preference, size_t limit, Enum *choice)
{
    if (!choice || preference > WITHIN_LIMIT)
        return fail(BAD_PARAM, "an unknown preference, or no place for the algorithm");
    if (preference != WITHIN_LIMIT)
        limit = preference == NO_WORKSPACE ? 0 : SIZE_MAX;

    Ranking ranking;
    Status status = estimate(problem, &ranking);
    if (status == SUCCESS)
        status = narrow(&ranking, problem.pass, problem.convolution);
    if (status != SUCCESS)
        return status;

    size_t smallest = SIZE_MAX;
    for (int i = 0; i < ranking.count; i++) {
        BackendResult result = ranking.results[i];
        /* The caller goes by this call's answer, not by the size in the estimate. */
        size_t size;
        if (result.status != 0 || workspace_size(problem, result.algorithm, &size) != SUCCESS)
            continue;
        if (size < smallest) {
            smallest = size;
            *choice = result.algorithm;
        }
        if (size <= limit)
            break;
    }
    if (smallest == SIZE_MAX)
        return fail(NOT_SUPPORTED, "no algorithm of cuDNN %d can do this convolution", MAJOR);
    return SUCCESS;
}

Status cudnnGetConvolutionForwardAlgorithm(Handle handle, Tensor x, Filter w,
                                           Convolution convolution, Tensor y,
                                           Preference preference, size_t limit, Enum *choice)
{
    return choose((Problem){FORWARD, handle, x, w, convolution, y}, preference, limit, choice);
}

Status cudnnGetConvolutionBackwardFilterAlgorithm(Handle handle, Tensor x, Tensor dy,
                                                  Convolution convolution, Filter dw,
                                                  Preference preference, size_t limit, Enum *choice)
{
    Problem problem = {BACKWARD_FILTER, handle, x, dw, convolution, dy};
    return choose(problem, preference, limit, choice);
}

Status cudnnGetConvolutionBackwardDataAlgorithm(Handle handle, Filter w, Tensor dy,
                                                Convolution convolution, Tensor dx,
                                                Preference preference, size_t limit, Enum *choice)
{
    Problem problem = {BACKWARD_DATA, handle, dx, w, convolution, dy};
    return choose(problem, preference, limit, choice);
}

/* By trial */

/* Copies a trial's ranking into the caller's array, which has room for `room` results. */
static Status report(Status trial, Ranking *ranking, Pass pass, Convolution convolution, int room,
                     int *count, Result *results)
{
    if (room < 1 || !count || !results)
        return fail(BAD_PARAM, "no room for the results");
    *count = 0;
    Status status = trial == SUCCESS ? narrow(ranking, pass, convolution) : trial;
    if (status != SUCCESS)
        return status;

    *count = ranking->count < room ? ranking->count : room;
    for (int i = 0; i < *count; i++) {
        BackendResult r = ranking->results[i];
        results[i] = (Result){.algorithm = r.algorithm, .status = translate(r.status),
                              .milliseconds = r.milliseconds, .workspace = r.workspace};
#if MAJOR >= 6
        results[i].determinism = r.determinism;
#endif
    }
    return SUCCESS;
}

Status cudnnFindConvolutionForwardAlgorithm(Handle handle, Tensor x, Filter w,
                                            Convolution convolution, Tensor y, int room, int *count,
                                            Result *results)
{
    Ranking ranking;
    Status trial =
        CALL(cudnnFindConvolutionForwardAlgorithm, handle, x, w, convolution, y, INTO(ranking));
    return report(trial, &ranking, FORWARD, convolution, room, count, results);
}

Status cudnnFindConvolutionBackwardFilterAlgorithm(Handle handle, Tensor x, Tensor dy,
                                                   Convolution convolution, Filter dw, int room,
                                                   int *count, Result *results)
{
    Ranking ranking;
    Status trial = CALL(cudnnFindConvolutionBackwardFilterAlgorithm, handle, x, dy, convolution, dw,
                        INTO(ranking));
    return report(trial, &ranking, BACKWARD_FILTER, convolution, room, count, results);
}

Status cudnnFindConvolutionBackwardDataAlgorithm(Handle handle, Filter w, Tensor dy,
                                                 Convolution convolution, Tensor dx, int room,
                                                 int *count, Result *results)
{
    Ranking ranking;
    Status trial = CALL(cudnnFindConvolutionBackwardDataAlgorithm, handle, w, dy, convolution, dx,
                        INTO(ranking));
    return report(trial, &ranking, BACKWARD_DATA, convolution, room, count, results);
}

/* The "Ex" trials run on the caller's own arrays and workspace. */

Status cudnnFindConvolutionForwardAlgorithmEx(Handle handle, Tensor x, In x_data, Filter w,
                                              In w_data, Convolution convolution, Tensor y,
                                              Out y_data, int room, int *count, Result *results,
                                              Out workspace, size_t size)
{
    Ranking ranking;
    Status trial = CALL(cudnnFindConvolutionForwardAlgorithmEx, handle, x, x_data, w, w_data,
                        convolution, y, y_data, INTO(ranking), workspace, size);
    return report(trial, &ranking, FORWARD, convolution, room, count, results);
}

Status cudnnFindConvolutionBackwardFilterAlgorithmEx(Handle handle, Tensor x, In x_data, Tensor dy,
                                                     In dy_data, Convolution convolution, Filter dw,
                                                     Out dw_data, int room, int *count,
                                                     Result *results, Out workspace, size_t size)
{
    Ranking ranking;
    Status trial = CALL(cudnnFindConvolutionBackwardFilterAlgorithmEx, handle, x, x_data, dy,
                        dy_data, convolution, dw, dw_data, INTO(ranking), workspace, size);
    return report(trial, &ranking, BACKWARD_FILTER, convolution, room, count, results);
}

Status cudnnFindConvolutionBackwardDataAlgorithmEx(Handle handle, Filter w, In w_data, Tensor dy,
                                                   In dy_data, Convolution convolution, Tensor dx,
                                                   Out dx_data, int room, int *count,
                                                   Result *results, Out workspace, size_t size)
{
    Ranking ranking;
    Status trial = CALL(cudnnFindConvolutionBackwardDataAlgorithmEx, handle, w, w_data, dy, dy_data,
                        convolution, dx, dx_data, INTO(ranking), workspace, size);
    return report(trial, &ranking, BACKWARD_DATA, convolution, room, count, results);
}
