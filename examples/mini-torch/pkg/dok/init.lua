-- Stand-in for dok: it needs sundown, and reads the arguments of image's functions.
require 'sundown'
dok = {}

-- The arguments are in order, or else in one table that is no list.
function dok.unpack(given, name, _, ...)
   local first, values = given[1], {}
   local named = #given == 1 and type(first) == 'table' and #first == 0 and first
   for i, parameter in ipairs{...} do
      if named then values[i] = named[parameter.arg] else values[i] = given[i] end
      if values[i] == nil then values[i] = parameter.default end
      assert(values[i] ~= nil or not parameter.req, name .. ': missing argument ' .. parameter.arg)
   end
   return named, unpack(values, 1, select('#', ...))
end

return dok
