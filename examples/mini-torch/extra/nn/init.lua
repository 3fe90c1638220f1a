require 'torch'
nn = {}

require 'nn.Module'
require 'nn.layers'
require 'nn.spatial'
require 'nn.BatchNormalization'
require 'nn.test'

return nn
