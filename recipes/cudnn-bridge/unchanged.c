/* Defines each function of unchanged.def as a call of its namesake in the backend. */

#include "backend.h"

/* EACH(f, int, float) is f(int, a2), f(float, a1): it gives the table's types names. */
#define EACH(f, ...) JOIN(EACH_, COUNT(__VA_ARGS__))(f, __VA_ARGS__)
#define EACH_1(f, type) f(type, a1)
#define EACH_2(f, type, ...) f(type, a2), EACH_1(f, __VA_ARGS__)
#define EACH_3(f, type, ...) f(type, a3), EACH_2(f, __VA_ARGS__)
#define EACH_4(f, type, ...) f(type, a4), EACH_3(f, __VA_ARGS__)
#define EACH_5(f, type, ...) f(type, a5), EACH_4(f, __VA_ARGS__)
#define EACH_6(f, type, ...) f(type, a6), EACH_5(f, __VA_ARGS__)
#define EACH_7(f, type, ...) f(type, a7), EACH_6(f, __VA_ARGS__)
#define EACH_8(f, type, ...) f(type, a8), EACH_7(f, __VA_ARGS__)
#define EACH_9(f, type, ...) f(type, a9), EACH_8(f, __VA_ARGS__)
#define EACH_10(f, type, ...) f(type, a10), EACH_9(f, __VA_ARGS__)
#define EACH_11(f, type, ...) f(type, a11), EACH_10(f, __VA_ARGS__)
#define EACH_12(f, type, ...) f(type, a12), EACH_11(f, __VA_ARGS__)
#define EACH_13(f, type, ...) f(type, a13), EACH_12(f, __VA_ARGS__)
#define EACH_14(f, type, ...) f(type, a14), EACH_13(f, __VA_ARGS__)
#define EACH_15(f, type, ...) f(type, a15), EACH_14(f, __VA_ARGS__)
#define EACH_16(f, type, ...) f(type, a16), EACH_15(f, __VA_ARGS__)
#define EACH_17(f, type, ...) f(type, a17), EACH_16(f, __VA_ARGS__)
#define EACH_18(f, type, ...) f(type, a18), EACH_17(f, __VA_ARGS__)
#define EACH_19(f, type, ...) f(type, a19), EACH_18(f, __VA_ARGS__)

#define COUNT(...) \
    TWENTIETH(__VA_ARGS__, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define TWENTIETH(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, this, ...) this
#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define JOIN_EXPANDED(a, b) a##b

#define PARAMETER(type, name) type name
#define ARGUMENT(type, name) name

#define FUNCTION(name, ...)                             \
    Status name(EACH(PARAMETER, __VA_ARGS__))           \
    {                                                   \
        return CALL(name, EACH(ARGUMENT, __VA_ARGS__)); \
    }
#include "unchanged.def"
