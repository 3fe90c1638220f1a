-- Layers for batches of images. Each kernel makes all of its layer's gradients at once.
local THNN = require 'nn.THNN'

local function checkImages(input, planes)
   assert(input:dim() == 4, 'mini-torch takes images only in batches')
   assert(not planes or input:size(2) == planes, 'wrong number of planes')
end

local function class(name)
   local layer = torch.class('nn.' .. name, 'nn.Module')
   function layer:backward(input, gradOutput)
      assert(gradOutput:nElement() == self.output:nElement(), 'size mismatch')
      self.gradInput = input:clone():zero()
      THNN.of(input)[name .. '_backward'](input, gradOutput, self.gradInput, self.weight,
                                          self.gradWeight, self.gradBias)
      return self.gradInput
   end
   return layer
end

local function addParameters(layer, planes, ...)
   nn.Module.__init(layer)
   layer.weight, layer.bias = torch.rand(planes, ...), torch.rand(planes)
   layer.gradWeight, layer.gradBias = torch.Tensor(planes, ...), torch.Tensor(planes)
end

local Convolution = class('SpatialConvolution')

function Convolution:__init(inputs, outputs, kW, kH, dW, dH, padW, padH)
   assert(dW == 1 and dH == 1 and kW == 2 * padW + 1 and kH == 2 * padH + 1,
          'mini-torch convolves only to the same size')
   addParameters(self, outputs, inputs, kH, kW)
end

function Convolution:updateOutput(input)
   checkImages(input, self.weight:size(2))
   self.output = input.new(input:size(1), self.weight:size(1), input:size(3), input:size(4))
   THNN.of(input).SpatialConvolution_updateOutput(input, self.output, self.weight, self.bias)
   return self.output
end

local Pooling = class('SpatialAveragePooling')

function Pooling:__init(kW, kH, dW, dH)
   assert(kW == dW and kH == dH, 'mini-torch pools only windows that tile the image')
   nn.Module.__init(self)
   self.kW, self.kH = kW, kH
end

function Pooling:updateOutput(input)
   checkImages(input)
   local height, width = input:size(3) / self.kH, input:size(4) / self.kW
   assert(height % 1 == 0 and width % 1 == 0, 'the windows must tile the image')
   self.output = input.new(input:size(1), input:size(2), height, width)
   THNN.of(input).SpatialAveragePooling_updateOutput(input, self.output)
   return self.output
end
