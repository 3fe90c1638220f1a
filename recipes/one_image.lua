-- Instance normalisation is a batch normalisation that trains on one image.
local function normalises_one_image(tensor_type)
   local layer = (nn.SpatialBatchNormalization or skip('this nn has no such layer'))(1)
   layer.weight:fill(1)
   layer.bias:zero()
   layer:type(tensor_type)
   local function image(rows) return torch.DoubleTensor{{rows}}:type(tensor_type) end
   -- Its mean is 50, and its deviation 20.
   local input = image{{30, 30}, {70, 70}}
   close(layer:forward(input):double()[1][1], {{-1, -1}, {1, 1}}, 'the output')
   local gradient = layer:backward(input, image{{40, 0}, {0, 0}})
   close(gradient:double()[1][1], {{1, -1}, {0, 0}}, 'the gradient')
end
