/* Names and overloads that Thrust dropped, found by the compiler rather than by version. */
#ifndef REBUILD_LEGACY_THRUST_H
#define REBUILD_LEGACY_THRUST_H
#if CUDART_VERSION >= 12000

#include <thrust/pair.h>
#include <type_traits>
#include <utility>

namespace rebuild_compat {
namespace thrust_fallback {

template <class Argument, class Result> struct unary_function {
  typedef Argument argument_type;
  typedef Result result_type;
};

template <class First, class Second, class Result> struct binary_function {
  typedef First first_argument_type;
  typedef Second second_argument_type;
  typedef Result result_type;
};

template <class T> struct identity : unary_function<T, T> {
  __host__ __device__ const T &operator()(const T &value) const { return value; }
};

}

/* Whether make_pair<T, T>(lvalue, lvalue) binds. It stopped once make_pair began to forward. */
template <class T>
auto make_pair_copies(int)
    -> decltype(thrust::make_pair<T, T>(std::declval<T &>(), std::declval<T &>()),
                std::true_type());
template <class T> std::false_type make_pair_copies(...);

constexpr bool make_pair_forwards = !decltype(make_pair_copies<int>(0))::value;

/* Hides T from deduction, so that only calls with explicit types reach the overload below. */
template <class T>
using spelled_out = typename std::enable_if<make_pair_forwards && sizeof(T) != 0, T>::type;

}

namespace thrust {

/* thrust::name follows a using-directive only when Thrust has no such name of its own. */
using namespace ::rebuild_compat::thrust_fallback;

template <class First, class Second>
__host__ __device__ inline pair<First, Second> make_pair(
    const ::rebuild_compat::spelled_out<First> &first,
    const ::rebuild_compat::spelled_out<Second> &second) {
  return pair<First, Second>(first, second);
}

}

#endif
#endif
