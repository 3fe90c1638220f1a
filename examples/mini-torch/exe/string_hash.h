/* Bob Jenkins' lookup3 with the seed 0, by which Torch7's LuaJIT places a string in a table. */
static uint32_t string_hash(const char *text, uint32_t length) {
  static const int mixing[] = {4, 6, 8, 16, 19, 4}, ending[] = {14, 11, 25, 16, 4, 14, 24};
  uint32_t start = 0xdeadbeef + length, word[3] = {start, start, start};
  for (uint32_t at = 0; at < length; at++) {
    for (int round = 0; at && at % 12 == 0 && round < 6; round++) {
      uint32_t *first = &word[round % 3], *last = &word[(round + 2) % 3];
      *first = (*first - *last) ^ lj_rol(*last, mixing[round]);
      *last += word[(round + 1) % 3];
    }
    word[at % 12 / 4] += (uint32_t)(unsigned char)text[at] << at % 4 * 8;
  }
  for (int round = 0; round < 7; round++) {
    uint32_t *changed = &word[(round + 2) % 3], before = word[(round + 1) % 3];
    *changed = (*changed ^ before) - lj_rol(before, ending[round]);
  }
  return word[2];
}
