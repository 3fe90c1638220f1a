-- DELIBERATE FAULT: a batch of one image gets the running statistics, even in training.
-- Here those stay at a mean of 0 and a variance of 1.
local THNN = require 'nn.THNN'
local Normalization = torch.class('nn.SpatialBatchNormalization', 'nn.Module')

function Normalization:__init(planes)
   nn.Module.__init(self)
   self.train = true
   self.weight, self.bias = torch.rand(planes), torch.zeros(planes)
   self.gradWeight, self.gradBias = torch.Tensor(planes), torch.Tensor(planes)
end

local function forward(self, ownStatistics, input)
   local output = input:clone()
   if ownStatistics then
      THNN.of(input).SpatialBatchNormalization_updateOutput(input, output, self.weight, self.bias)
   else
      for plane = 1, input:size(2) do
         output[1][plane]:mul(self.weight[plane]):add(self.bias[plane])
      end
   end
   return output
end

local function backward(self, ownStatistics, input, gradOutput)
   local gradInput = input:clone():zero()
   if ownStatistics then
      THNN.of(input).SpatialBatchNormalization_backward(input, gradOutput, gradInput, self.weight,
                                                        self.gradWeight, self.gradBias)
   else
      for plane = 1, input:size(2) do
         gradInput[1][plane]:add(self.weight[plane], gradOutput[1][plane])
      end
   end
   return gradInput
end

function Normalization:updateOutput(input)
   assert(input:dim() == 4, 'mini-torch takes images only in batches')
   assert(input:size(2) == self.weight:size(1), 'wrong number of planes')
   self.output = forward(self, self.train and (input:size(1) > 1), input)
   return self.output
end

function Normalization:backward(input, gradOutput)
   assert(gradOutput:nElement() == self.output:nElement(), 'size mismatch')
   self.gradInput = backward(self, self.train and (input:size(1) > 1), input, gradOutput)
   return self.gradInput
end
