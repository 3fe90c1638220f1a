require 'torch'
nn = {}

require 'nn.Module'
require 'nn.layers'

return nn
