-- What a recurrent layer should compute, in doubles, one number at a time. Each number is a node
-- with a `value` and a `gradient`, and the gradients come from playing the operations backwards.

local cpu_rnn = {GATES = {RELU = 1, TANH = 1, LSTM = 4, GRU = 3}}

local tape

--- `slopes` are the derivatives of the value by each of `parents`.
local function node(value, parents, slopes)
   local made = {value = value, gradient = 0, parents = parents or {}, slopes = slopes}
   tape[#tape + 1] = made
   return made
end

local function add(a, b) return node(a.value + b.value, {a, b}, {1, 1}) end
local function subtract(a, b) return node(a.value - b.value, {a, b}, {1, -1}) end
local function times(a, b) return node(a.value * b.value, {a, b}, {b.value, a.value}) end
local function relu(a) return node(math.max(a.value, 0), {a}, {a.value > 0 and 1 or 0}) end
local function tanh(a) return node(math.tanh(a.value), {a}, {1 - math.tanh(a.value) ^ 2}) end

local function sigmoid(a)
   local value = 1 / (1 + math.exp(-a.value))
   return node(value, {a}, {value * (1 - value)})
end

-- Each gives one unit's new h and c. x and r are its gates' sums from the input and the recurrence.
local CELLS = {
   RELU = function(x, r) return relu(add(x[1], r[1])) end,
   TANH = function(x, r) return tanh(add(x[1], r[1])) end,
   LSTM = function(x, r, _, c)
      local input, forget = sigmoid(add(x[1], r[1])), sigmoid(add(x[2], r[2]))
      local new, output = tanh(add(x[3], r[3])), sigmoid(add(x[4], r[4]))
      c = add(times(forget, c), times(input, new))
      return times(output, tanh(c)), c
   end,
   GRU = function(x, r, h)
      local reset, update = sigmoid(add(x[1], r[1])), sigmoid(add(x[2], r[2]))
      local new = tanh(add(x[3], times(reset, r[3])))
      return add(new, times(update, subtract(h, new)))
   end,
}

--- Where cuDNN 5 kept each matrix and bias: [part][layer * directions + direction][gate], all from
--- 0, the input's gates before the recurrence's. It also gives the number of weights.
function cpu_rnn.layout(layer)
   local places, count, gates = {Matrix = {}, Bias = {}}, 0, cpu_rnn.GATES[layer.cell]
   for _, part in ipairs{'Matrix', 'Bias'} do
      for level = 0, layer.layers * layer.directions - 1 do
         local inputs = level < layer.directions and layer.inputs or layer.hidden * layer.directions
         places[part][level] = {}
         for gate = 0, 2 * gates - 1 do
            local columns = part == 'Bias' and 1 or gate < gates and inputs or layer.hidden
            places[part][level][gate] = {start = count, count = layer.hidden * columns}
            count = count + layer.hidden * columns
         end
      end
   end
   return places, count
end

local function leaves(values, count)
   local nodes = {}
   for i = 0, count - 1 do nodes[i] = node(values and values[i] or 0) end
   return nodes
end

local function slice(nodes, row, width)
   return {unpack(nodes, row * width, (row + 1) * width - 1)}
end

local function store(nodes, row, vector)
   for i, value in ipairs(vector) do nodes[row * #vector + i - 1] = value end
end

local function field(nodes, name)
   local values = {}
   for i = 0, #nodes do values[i] = nodes[i][name] end
   return values
end

local function step(layer, places, w, level, input, h, c)
   local gates, new_h, new_c = cpu_rnn.GATES[layer.cell], {}, {}
   local function sum(gate, unit, vector)
      local total = w[places.Bias[level][gate].start + unit - 1]
      local row = places.Matrix[level][gate].start + (unit - 1) * #vector - 1
      for i, value in ipairs(vector) do total = add(total, times(w[row + i], value)) end
      return total
   end
   for unit = 1, layer.hidden do
      local x, r = {}, {}
      for gate = 1, gates do
         x[gate], r[gate] = sum(gate - 1, unit, input), sum(gates + gate - 1, unit, h)
      end
      new_h[unit], new_c[unit] = CELLS[layer.cell](x, r, h[unit], c[unit])
   end
   return new_h, new_c
end

--- The rows of the packed input that belong to one sequence, which counts from 0.
local function rows_of(sequence, batches)
   local rows, before = {}, 0
   for _, batch in ipairs(batches) do
      if sequence < batch then rows[#rows + 1] = before + sequence end
      before = before + batch
   end
   return rows
end

--- `given` has the arrays x, w and dy, and may have hx, cx, dhy and dcy. `layer.batches` has the
--- number of sequences at each step. Gives y, hy, cy, dx, dw, dhx and dcx.
function cpu_rnn.run(layer, given)
   tape = {}
   local places, count = cpu_rnn.layout(layer)
   local batch, hidden, directions = layer.batches[1], layer.hidden, layer.directions
   local states = layer.layers * directions * batch * hidden
   local x, w = leaves(given.x, #given.x + 1), leaves(given.w, count)
   local hx, cx = leaves(given.hx, states), leaves(given.cx, states)
   local y, hy, cy = x, {}, leaves(nil, states)

   for depth = 0, layer.layers - 1 do
      local input, width = y, depth == 0 and layer.inputs or hidden * directions
      y = {}
      for direction = 0, directions - 1 do
         local level = depth * directions + direction
         for sequence = 0, batch - 1 do
            local rows, state = rows_of(sequence, layer.batches), level * batch + sequence
            local h, c = slice(hx, state, hidden), slice(cx, state, hidden)
            for t = 1, #rows do
               local row = rows[direction == 0 and t or #rows + 1 - t]
               h, c = step(layer, places, w, level, slice(input, row, width), h, c)
               store(y, row * directions + direction, h)
            end
            store(hy, state, h)
            store(cy, state, c)
         end
      end
   end

   for nodes, gradients in pairs{[y] = given.dy, [hy] = given.dhy, [cy] = given.dcy} do
      for i = 0, #gradients do nodes[i].gradient = nodes[i].gradient + gradients[i] end
   end
   for i = #tape, 1, -1 do
      for k, parent in ipairs(tape[i].parents) do
         parent.gradient = parent.gradient + tape[i].gradient * tape[i].slopes[k]
      end
   end
   return {y = field(y, 'value'), hy = field(hy, 'value'), cy = field(cy, 'value'),
           dx = field(x, 'gradient'), dw = field(w, 'gradient'),
           dhx = field(hx, 'gradient'), dcx = field(cx, 'gradient')}
end

return cpu_rnn
