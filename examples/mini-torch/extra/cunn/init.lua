require 'cutorch'
require 'nn'
cunn = {}

require('nn.THNN').bind(require 'libTHCUNN', require 'cunn.THCUNN_h',
                        {'torch.CudaTensor', 'torch.CudaDoubleTensor'})
require 'cunn.test'

return cunn
