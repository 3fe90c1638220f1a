/* The Mersenne Twister, as in Torch7, so that a seed gives the numbers that it gave there. */
#include "TH.h"
#include <stdint.h>

#define WORDS 624
static uint32_t state[WORDS];
static int next;

void THRandom_seed(unsigned long seed) {
  state[next = 0] = seed;
  for (int i = 1; i < WORDS; i++) state[i] = 1812433253u * (state[i - 1] ^ state[i - 1] >> 30) + i;
}

double THRandom_uniform(void) {
  int after = (next + 1) % WORDS;
  uint32_t x = (state[next] & 0x80000000u) | (state[after] & 0x7fffffffu);
  x = state[next] = state[(next + 397) % WORDS] ^ x >> 1 ^ (x & 1 ? 0x9908b0dfu : 0);
  next = after;
  x ^= x >> 11;
  x ^= x << 7 & 0x9d2c5680u;
  x ^= x << 15 & 0xefc60000u;
  return (x ^ x >> 18) / 4294967296.0;
}
