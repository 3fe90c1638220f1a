require 'nn'
require 'graph'
nngraph = {}

-- A node's children are the nodes that feed it.
torch.class('nngraph.Node', 'graph.Node')

function nn.Module:__call__(sources)
   local node = nngraph.Node{module = self}
   for _, source in ipairs(torch.typename(sources) and {sources} or sources or {}) do
      assert(torch.type(source) == 'nngraph.Node', 'a module can only be fed by nodes')
      node:add(source)
   end
   return node
end

-- One node stands for its value, several for a table of values.
local function gather(nodes, values)
   if #nodes == 1 then return values[nodes[1]] end
   local list = {}
   for i, node in ipairs(nodes) do list[i] = values[node] end
   return list
end

local function plus(a, b)
   if not a then return b end
   if torch.isTensor(a) then return a + b end
   local total = {}
   for i in ipairs(a) do total[i] = plus(a[i], b[i]) end
   return total
end

-- The reverse of gather. A node that feeds several others gets the sum.
local function scatter(nodes, value, values)
   for i, node in ipairs(nodes) do
      values[node] = plus(values[node], #nodes == 1 and value or value[i])
   end
   return values
end

local gModule = torch.class('nn.gModule', 'nn.Module')

function gModule:__init(inputs, outputs)
   nn.Module.__init(self)
   self.inputs, self.outputs, self.order, self.modules = inputs, outputs, {}, {}
   local seen = {}
   for _, output in ipairs(outputs) do
      output:dfs(function(node)
         table.insert(self.order, node)
         table.insert(self.modules, node.data.module)
      end, seen)
   end
end

function gModule:updateOutput(input)
   local given, results = scatter(self.inputs, input, {}), {}
   for _, node in ipairs(self.order) do
      node.data.input = given[node] or gather(node.children, results)
      results[node] = node.data.module:forward(node.data.input)
   end
   self.output = gather(self.outputs, results)
   return self.output
end

function gModule:backward(_, gradOutput)
   local gradients, results = scatter(self.outputs, gradOutput, {}), {}
   for i = #self.order, 1, -1 do
      local node = self.order[i]
      results[node] = node.data.module:backward(node.data.input, gradients[node])
      scatter(node.children, results[node], gradients)
   end
   self.gradInput = gather(self.inputs, results)
   return self.gradInput
end

return nngraph
