require 'torch'
require 'xlua' -- loaded although the rockspec does not list it
optim = {}

function optim.sgd(feval, x, config)
   local loss, gradient = feval(x)
   x:add(-(config and config.learningRate or 1e-3), gradient)
   return x, {loss}
end

return optim
