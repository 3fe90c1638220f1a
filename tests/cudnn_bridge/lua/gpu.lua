-- Arrays on the GPU, through the driver alone. On the host they are tables that count from 0.

local ffi = require 'ffi'

ffi.cdef [[
int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuCtxSynchronize(void);
int cuMemAlloc_v2(char **address, size_t size);
int cuMemcpyHtoD_v2(void *to, const void *from, size_t size);
int cuMemcpyDtoH_v2(void *to, const void *from, size_t size);
]]

local driver = ffi.load('libcuda.so.1')

local function cuda(name, ...)
   local status = driver[name](...)
   assert(status == 0, name .. ' gave ' .. status)
end

local context = ffi.new('void *[1]')
cuda('cuInit', 0)
cuda('cuDevicePrimaryCtxRetain', context, 0)
cuda('cuCtxSetCurrent', context[0])

local function to_half(value)
   if math.abs(value) < 2 ^ -14 then return 0 end
   local fraction, exponent = math.frexp(math.abs(value))
   return (value < 0 and 0x8000 or 0) + (exponent + 13) * 1024 + math.floor(fraction * 2048)
end

local function from_half(bits)
   local sign = bits < 0x8000 and 1 or -1
   local exponent, fraction = math.floor(bits / 1024) % 32, bits % 1024
   if exponent == 31 then return 0 / 0 end
   return sign * (exponent == 0 and fraction * 2 ^ -24 or (1024 + fraction) * 2 ^ (exponent - 25))
end

local function same(value) return value end

local ELEMENTS = {
   FLOAT = {ctype = 'float', encode = same, decode = same},
   DOUBLE = {ctype = 'double', encode = same, decode = same},
   HALF = {ctype = 'uint16_t', encode = to_half, decode = from_half},
}

local gpu = {}

function gpu.synchronize() cuda('cuCtxSynchronize') end

function gpu.width(type) return ffi.sizeof(ELEMENTS[type].ctype) end

-- Nothing is freed: each comparison is a process of its own.
function gpu.allocate(bytes)
   local address = ffi.new('char *[1]')
   if bytes > 0 then cuda('cuMemAlloc_v2', address, bytes) end
   return address[0]
end

--- Random numbers between -1 and 1. `skip` elements come before them, as they do for a layer
--- whose parameters were flattened, and leave them unaligned.
function gpu.random(shape, type, skip)
   local element, count = ELEMENTS[type], 1
   for _, size in ipairs(shape) do count = count * size end
   local host, width = ffi.new(element.ctype .. '[?]', count), gpu.width(type)
   local memory = gpu.allocate((count + (skip or 0)) * width)
   local array = {shape = shape, type = type, count = count}
   array.data = ffi.cast(element.ctype .. '*', memory) + (skip or 0)

   function array.fill(make)
      for i = 0, count - 1 do host[i] = element.encode(make()) end
      cuda('cuMemcpyHtoD_v2', array.data, host, count * width)
      return array
   end

   function array.read()
      cuda('cuMemcpyDtoH_v2', host, array.data, count * width)
      local values = {}
      for i = 0, count - 1 do values[i] = element.decode(host[i]) end
      return values
   end

   return array.fill(function() return 2 * math.random() - 1 end)
end

return gpu
