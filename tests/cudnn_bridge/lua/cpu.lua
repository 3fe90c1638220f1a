-- What the layers should compute, in doubles. Arrays are flat tables that count from 0.

local cpu = {}

local function zeros(count)
   local values = {}
   for i = 0, count - 1 do values[i] = 0 end
   return values
end

function cpu.volume(shape, first)
   local count = 1
   for i = first or 1, #shape do count = count * shape[i] end
   return count
end

--- For each place of an output plane, its window: pairs of a place in the input plane and a place
--- in the kernel. What falls outside the input is left out.
local function windows(x_shape, y_shape, layer)
   local all = {{{0, 0}}}
   for axis, kernel in ipairs(layer.kernel) do
      local side, longer = x_shape[axis + 2], {}
      local dilation = layer.dilation and layer.dilation[axis] or 1
      for _, window in ipairs(all) do
         for place = 0, y_shape[axis + 2] - 1 do
            local taps = {}
            for _, tap in ipairs(window) do
               for k = 0, kernel - 1 do
                  local at = place * layer.stride[axis] - layer.pad[axis] + k * dilation
                  if at >= 0 and at < side then
                     taps[#taps + 1] = {tap[1] * side + at, tap[2] * kernel + k}
                  end
               end
            end
            longer[#longer + 1] = taps
         end
      end
      all = longer
   end
   return all
end

--- Gives y and dx, and adds `scale` times their gradients to dw and db.
function cpu.convolution(layer, x_shape, y_shape, x, w, b, dy, dw, db, scale)
   local y, dx = {}, zeros(#x + 1)
   local x_plane, kernel = cpu.volume(x_shape, 3), cpu.volume(layer.kernel)
   local planes, filters = x_shape[2] / layer.groups, y_shape[2] / layer.groups
   local all = windows(x_shape, y_shape, layer)
   for map = 0, y_shape[1] * y_shape[2] - 1 do
      local sample, filter = math.floor(map / y_shape[2]), map % y_shape[2]
      local first_plane = sample * x_shape[2] + math.floor(filter / filters) * planes
      for place, window in ipairs(all) do
         local o = map * #all + place - 1
         y[o], db[filter] = b[filter], db[filter] + scale * dy[o]
         for plane = 0, planes - 1 do
            for _, tap in ipairs(window) do
               local i = (first_plane + plane) * x_plane + tap[1]
               local k = (filter * planes + plane) * kernel + tap[2]
               y[o] = y[o] + x[i] * w[k]
               dx[i] = dx[i] + dy[o] * w[k]
               dw[k] = dw[k] + scale * dy[o] * x[i]
            end
         end
      end
   end
   return y, dx
end

function cpu.pooling(layer, x_shape, y_shape, x, dy)
   local y, dx, all = zeros(#dy + 1), zeros(#x + 1), windows(x_shape, y_shape, layer)
   for map = 0, x_shape[1] * x_shape[2] - 1 do
      local base = map * cpu.volume(x_shape, 3)
      for place, window in ipairs(all) do
         if layer.mode == 'MAX' then
            local best = window[1]
            for _, tap in ipairs(window) do
               if x[base + tap[1]] > x[base + best[1]] then best = tap end
            end
            window = {best}
         end
         local o = map * #all + place - 1
         local divisor = #window
         if layer.mode == 'AVERAGE_WITH_PADDING' then divisor = cpu.volume(layer.kernel) end
         for _, tap in ipairs(window) do
            y[o] = y[o] + x[base + tap[1]] / divisor
            dx[base + tap[1]] = dx[base + tap[1]] + dy[o] / divisor
         end
      end
   end
   return y, dx
end

-- Each gives a value and its derivative.
local ACTIVATIONS = {
   SIGMOID = function(x)
      local y = 1 / (1 + math.exp(-x))
      return y, y * (1 - y)
   end,
   TANH = function(x) return math.tanh(x), 1 - math.tanh(x) ^ 2 end,
   RELU = function(x) return math.max(x, 0), x > 0 and 1 or 0 end,
   CLIPPED_RELU = function(x, ceiling)
      return math.min(math.max(x, 0), ceiling), x > 0 and x < ceiling and 1 or 0
   end,
}

function cpu.activation(mode, ceiling, x, dy)
   local y, dx = {}, {}
   for i = 0, #x do
      local value, slope = ACTIVATIONS[mode](x[i], ceiling)
      y[i], dx[i] = value, slope * dy[i]
   end
   return y, dx
end

--- For each element, the channel that it is in.
local function channel_of(shape)
   local plane = cpu.volume(shape, 3)
   return function(i) return math.floor(i / plane) % shape[2] end
end

--- Sums f over the elements at i's place that lie at most `reach` channels from it.
local function across_channels(shape, i, reach, f)
   local channel, plane, sum = channel_of(shape)(i), cpu.volume(shape, 3), 0
   for other = math.max(0, channel - reach), math.min(shape[2] - 1, channel + reach) do
      sum = sum + f(i + (other - channel) * plane)
   end
   return sum
end

function cpu.softmax(logarithm, shape, x, dy)
   local function total(i, f) return across_channels(shape, i, shape[2], f) end
   local p, y, dx = {}, {}, {}
   for i = 0, #x do p[i] = math.exp(x[i]) / total(i, function(j) return math.exp(x[j]) end) end
   for i = 0, #x do
      if logarithm then
         y[i], dx[i] = math.log(p[i]), dy[i] - p[i] * total(i, function(j) return dy[j] end)
      else
         y[i], dx[i] = p[i], p[i] * (dy[i] - total(i, function(j) return dy[j] * p[j] end))
      end
   end
   return y, dx
end

function cpu.lrn(layer, x, dy)
   local function near(i, f) return across_channels(layer.input, i, (layer.size - 1) / 2, f) end
   local weight, base, y, dx = layer.alpha / layer.size, {}, {}, {}
   for i = 0, #x do
      base[i] = layer.k + weight * near(i, function(j) return x[j] ^ 2 end)
      y[i] = x[i] * base[i] ^ -layer.beta
   end
   for i = 0, #x do
      local through_base = near(i, function(j) return dy[j] * y[j] / base[j] end)
      dx[i] = dy[i] * base[i] ^ -layer.beta - 2 * weight * layer.beta * x[i] * through_base
   end
   return y, dx
end

--- For each channel, the mean of f over its elements.
local function channel_means(shape, f)
   local means, channel, count = zeros(shape[2]), channel_of(shape), cpu.volume(shape)
   for i = 0, count - 1 do
      local c = channel(i)
      means[c] = means[c] + f(i, c) * shape[2] / count
   end
   return means
end

function cpu.normalise(shape, x, w, b, mean, variance, epsilon)
   local y, standard, channel = {}, {}, channel_of(shape)
   for i = 0, #x do
      local c = channel(i)
      standard[i] = (x[i] - mean[c]) / math.sqrt(variance[c] + epsilon)
      y[i] = standard[i] * w[c] + b[c]
   end
   return y, standard
end

--- One step of training. Gives y and dx, and updates the four arrays of `state`.
function cpu.batch_normalisation(shape, x, w, b, dy, state, momentum, epsilon)
   local mean = channel_means(shape, function(i) return x[i] end)
   local variance = channel_means(shape, function(i, c) return (x[i] - mean[c]) ^ 2 end)
   local y, standard = cpu.normalise(shape, x, w, b, mean, variance, epsilon)
   local shift = channel_means(shape, function(i) return dy[i] end)
   local stretch = channel_means(shape, function(i) return dy[i] * standard[i] end)

   local dx, channel, n = {}, channel_of(shape), cpu.volume(shape) / shape[2]
   for i = 0, #x do
      local c = channel(i)
      local deviation = math.sqrt(variance[c] + epsilon)
      dx[i] = w[c] * (dy[i] - shift[c] - standard[i] * stretch[c]) / deviation
   end
   for c = 0, shape[2] - 1 do
      state.dw[c], state.db[c] = state.dw[c] + n * stretch[c], state.db[c] + n * shift[c]
      state.mean[c] = (1 - momentum) * state.mean[c] + momentum * mean[c]
      state.variance[c] = (1 - momentum) * state.variance[c] + momentum * variance[c] * n / (n - 1)
   end
   return y, dx
end

return cpu
