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
   self.inputs, self.outputs, self.forwardnodes, self.modules = inputs, outputs, {}, {}
   local seen = {}
   for _, output in ipairs(outputs) do
      output:dfs(function(node)
         table.insert(self.forwardnodes, node)
         table.insert(self.modules, node.data.module)
      end, seen)
   end
   -- Since January 2016, all that a node feeds must be a part of the graph.
   for _, node in ipairs(self.forwardnodes) do
      for successor in pairs(node.data.reverseMap) do
         local successorIsInGraph, label = seen[successor], successor.data.annotations._debugLabel
         assert(successorIsInGraph,
                ('node declared on %s does not connect to gmodule output'):format(label))
      end
   end
end

function gModule:updateOutput(input)
   local given, results = scatter(self.inputs, input, {}), {}
   for _, node in ipairs(self.forwardnodes) do
      node.data.input = given[node] or gather(node.children, results)
      results[node] = node.data.module:forward(node.data.input)
   end
   self.output = gather(self.outputs, results)
   return self.output
end

function gModule:backward(_, gradOutput)
   local gradients, results = scatter(self.outputs, gradOutput, {}), {}
   for i = #self.forwardnodes, 1, -1 do
      local node = self.forwardnodes[i]
      results[node] = node.data.module:backward(node.data.input, gradients[node])
      scatter(node.children, results[node], gradients)
   end
   self.gradInput = gather(self.inputs, results)
   return self.gradInput
end
