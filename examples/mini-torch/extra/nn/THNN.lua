-- The kernels of each tensor type. cunn adds those of the GPU.
local THNN = {kernels = {}}

function THNN.bind(library, header, types)
   for name in header:gmatch('NN_([%w_]+)%(') do
      assert(library[name], 'the library lacks ' .. name)
   end
   for _, name in ipairs(types) do THNN.kernels[name] = library end
end

function THNN.of(tensor)
   return THNN.kernels[tensor:type()] or error('no kernels for ' .. tensor:type())
end

THNN.bind(require 'libTHNN', require 'nn.THNN_h', {'torch.FloatTensor', 'torch.DoubleTensor'})
return THNN
