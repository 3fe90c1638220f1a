#include <lauxlib.h>
#include <png.h>

/* Reads no pictures, but proves that libpng's header and library agree. */
int luaopen_libpng(lua_State *L) {
  png_structp reader = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
  if (!reader) return luaL_error(L, "libpng is not the version that image was built for");
  png_destroy_read_struct(&reader, NULL, NULL);
  lua_newtable(L);
  return 1;
}
