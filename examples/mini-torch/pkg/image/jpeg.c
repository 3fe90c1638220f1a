#include <lauxlib.h>
#include <stdio.h>
#include <jpeglib.h>

/* Reads no pictures. libjpeg itself stops here if its header and library disagree. */
int luaopen_libjpeg(lua_State *L) {
  struct jpeg_decompress_struct reader;
  struct jpeg_error_mgr errors;
  reader.err = jpeg_std_error(&errors);
  jpeg_create_decompress(&reader);
  jpeg_destroy_decompress(&reader);
  lua_newtable(L);
  return 1;
}
