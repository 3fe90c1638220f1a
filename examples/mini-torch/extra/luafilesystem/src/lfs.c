/* Stand-in for LuaFileSystem. luarocks switches to any lfs that it can load, so this one has
 * all that luarocks calls. */
#include <dirent.h>
#include <errno.h>
#include <lauxlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utime.h>

#define PATH luaL_checkstring(L, 1)

static int outcome(lua_State *L, int failed) {
  int error = errno;
  if (!failed) return lua_pushboolean(L, 1), 1;
  lua_pushnil(L);
  lua_pushstring(L, strerror(error));
  lua_pushinteger(L, error);
  return 3;
}

static int change_dir(lua_State *L) { return outcome(L, chdir(PATH)); }
static int make_dir(lua_State *L) { return outcome(L, mkdir(PATH, 0775)); }
static int remove_dir(lua_State *L) { return outcome(L, rmdir(PATH)); }

static int make_link(lua_State *L) {
  return outcome(L, (lua_toboolean(L, 3) ? symlink : link)(PATH, luaL_checkstring(L, 2)));
}

static int touch(lua_State *L) {
  struct utimbuf times;
  times.actime = luaL_optnumber(L, 2, 0);
  times.modtime = luaL_optnumber(L, 3, times.actime);
  return outcome(L, utime(PATH, lua_isnoneornil(L, 2) ? NULL : &times));
}

static int current_dir(lua_State *L) {
  char path[4096];
  lua_pushstring(L, getcwd(path, sizeof path));
  return 1;
}

static int describe(lua_State *L, int (*look)(const char *, struct stat *)) {
  struct stat info;
  char permissions[] = "rwxrwxrwx";
  int bit;
  if (look(PATH, &info)) return outcome(L, 1);
  for (bit = 0; bit < 9; bit++)
    if (!(info.st_mode & 0400 >> bit)) permissions[bit] = '-';
  lua_settop(L, 2);
  lua_newtable(L);
  lua_pushstring(L, S_ISREG(info.st_mode)   ? "file"
                    : S_ISDIR(info.st_mode) ? "directory"
                    : S_ISLNK(info.st_mode) ? "link" : "other");
  lua_setfield(L, 3, "mode");
  lua_pushstring(L, permissions);
  lua_setfield(L, 3, "permissions");
  lua_pushnumber(L, info.st_size);
  lua_setfield(L, 3, "size");
  lua_pushnumber(L, info.st_mtime);
  lua_setfield(L, 3, "modification");
  lua_pushnumber(L, info.st_ino);
  lua_setfield(L, 3, "ino");
  if (lua_isstring(L, 2)) lua_getfield(L, 3, lua_tostring(L, 2));
  return 1;
}

static int attributes(lua_State *L) { return describe(L, stat); }
static int link_attributes(lua_State *L) { return describe(L, lstat); }

static int next_name(lua_State *L) {
  int index = lua_tointeger(L, lua_upvalueindex(2)) + 1;
  lua_pushinteger(L, index);
  lua_replace(L, lua_upvalueindex(2));
  lua_rawgeti(L, lua_upvalueindex(1), index);
  return 1;
}

/* Reads all names at once, so an abandoned loop leaves nothing open. */
static int list_dir(lua_State *L) {
  DIR *folder = opendir(PATH);
  struct dirent *entry;
  int count = 0;
  if (!folder) return luaL_error(L, "cannot open %s: %s", PATH, strerror(errno));
  lua_newtable(L);
  while ((entry = readdir(folder))) {
    lua_pushstring(L, entry->d_name);
    lua_rawseti(L, -2, ++count);
  }
  closedir(folder);
  lua_pushinteger(L, 0);
  lua_pushcclosure(L, next_name, 2);
  return 1;
}

static int unlock(lua_State *L) {
  if (lua_isstring(L, lua_upvalueindex(1))) unlink(lua_tostring(L, lua_upvalueindex(1)));
  lua_pushnil(L); /* only once: the next lock may be someone else's */
  lua_replace(L, lua_upvalueindex(1));
  return 0;
}

/* The lock is a symbolic link. It goes when it is freed or collected. */
static int lock_dir(lua_State *L) {
  const char *lock = lua_pushfstring(L, "%s/lockfile.lfs", PATH);
  if (symlink("lock", lock)) return outcome(L, 1);
  lua_newuserdata(L, 0);
  lua_newtable(L);
  lua_pushstring(L, lock);
  lua_pushcclosure(L, unlock, 1);
  lua_pushvalue(L, -1);
  lua_setfield(L, -3, "__gc");
  lua_setfield(L, -2, "free");
  lua_pushvalue(L, -1);
  lua_setfield(L, -2, "__index");
  lua_setmetatable(L, -2);
  return 1;
}

int luaopen_lfs(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"attributes", attributes}, {"symlinkattributes", link_attributes}, {"chdir", change_dir},
      {"currentdir", current_dir}, {"dir", list_dir}, {"link", make_link}, {"mkdir", make_dir},
      {"rmdir", remove_dir}, {"touch", touch}, {"lock_dir", lock_dir}, {0, 0}};
  luaL_register(L, "lfs", functions);
  return 1;
}
