-- For the interpreter's checks.

if not jit then skip('this is plain ' .. _VERSION .. ', which Torch7 ran on too') end

local ffi = require 'ffi'
local C = ffi.C
ffi.cdef [[
   typedef void *(*lua_Alloc)(void *, void *, size_t, size_t);
   lua_Alloc lua_getallocf(void *, void **);
   void *luaL_newstate(void);
   void luaL_openlibs(void *);
   int luaL_loadstring(void *, const char *);
   void lua_call(void *, int, int);
   const char *lua_tolstring(void *, int, size_t *);
]]

local function expect(condition, complaint)
   if not condition then error(complaint, 0) end
end

local function only_on_x64()
   if jit.arch ~= 'x64' then skip('only x86-64 has two heaps') end
end

-- Asks Lua's own allocator, and writes to none of it: this takes addresses, and no memory.
local function heap_holds(bytes)
   local heap, piece = ffi.new('void *[1]'), 1e8
   local allocate = C.lua_getallocf(C.luaL_newstate(), heap)
   local pieces = {}
   while #pieces * piece < bytes do
      local address = allocate(heap[0], nil, 0, piece)
      if address == nil then break end
      pieces[#pieces + 1] = address
   end
   for _, address in ipairs(pieces) do allocate(heap[0], address, piece, 0) end
   return #pieces * piece >= bytes
end

-- The string that the code returns. A new state draws its random seeds as a new process does.
local function in_a_new_state(code)
   local state = C.luaL_newstate()
   C.luaL_openlibs(state)
   assert(C.luaL_loadstring(state, code) == 0)
   C.lua_call(state, 0, 1)
   return ffi.string(C.lua_tolstring(state, -1, nil))
end
