require 'torch'
require 'libcutorch'

torch._define('torch.CudaTensor', 'cuda')
torch._define('torch.CudaDoubleTensor', 'cudaDouble')
torch._define('torch.CudaLongTensor', 'cudaLong')
torch._define('torch.CudaHalfTensor', 'cudaHalf')

require 'cutorch.test'

return cutorch
