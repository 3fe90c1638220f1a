#include <lauxlib.h>
#include <png.h>

/* save(file, width, height, one byte for each pixel) */
static int save(lua_State *L) {
  png_image picture = {.version = PNG_IMAGE_VERSION, .format = PNG_FORMAT_GRAY};
  picture.width = luaL_checkinteger(L, 2);
  picture.height = luaL_checkinteger(L, 3);
  if (!png_image_write_to_file(&picture, luaL_checkstring(L, 1), 0, luaL_checkstring(L, 4), 0, NULL))
    return luaL_error(L, "%s", picture.message);
  return 0;
}

/* Reads no pictures, but proves that libpng's header and library agree. */
int luaopen_libpng(lua_State *L) {
  png_structp reader = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
  if (!reader) return luaL_error(L, "libpng is not the version that image was built for");
  png_destroy_read_struct(&reader, NULL, NULL);
  lua_newtable(L);
  lua_pushcfunction(L, save);
  lua_setfield(L, -2, "save");
  return 1;
}
