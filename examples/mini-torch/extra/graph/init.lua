require 'torch'
graph = {}

local Node = torch.class('graph.Node')

function Node:__init(data)
   self.data, self.children = data, {}
end

function Node:add(child)
   table.insert(self.children, child)
end

-- Visits each reachable node once, after all of its children.
function Node:dfs(visit, seen)
   seen = seen or {}
   if seen[self] then return end
   seen[self] = true
   for _, child in ipairs(self.children) do child:dfs(visit, seen) end
   visit(self)
end

return graph
