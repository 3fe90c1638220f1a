-- Run at build time: writes the C wrappers of the element-wise methods.
local interface = require('cwrap').CInterface.new()

interface:print [[
#include "luaT.h"

static int apply(lua_State *L, THOp op, double scalar, int other_index) {
  THTensor *t = luaT_checkstrided(L, 1);
  THTensor *other = other_index ? luaT_checkstridedlike(L, other_index, t) : t;
  if (other->count != t->count) THError("inconsistent tensor size");
  if (t->count) t->backend->apply(t, op, scalar, other);
  lua_settop(L, 1);
  return 1;
}
]]

local scalar = 'luaL_checknumber(L, 2)'
for _, method in ipairs{
   {'fill', 'TH_FILL', scalar, 0}, {'_shift', 'TH_SHIFT', scalar, 0},
   {'mul', 'TH_SCALE', scalar, 0}, {'abs', 'TH_ABS', 0, 0}, {'tanh', 'TH_TANH', 0, 0},
   {'_add', 'TH_ADD', scalar, 3}, {'_cmul', 'TH_CMUL', 0, 2},
} do
   interface:_define(method[1], ('return apply(L, %s, %s, %d);'):format(unpack(method, 2)))
end

interface:register('methods')
interface:print 'void torch_TensorMath_init(lua_State *L) { luaL_register(L, NULL, methods); }'
interface:tofile(arg[1])
