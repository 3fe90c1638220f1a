require 'nn'
require 'graph'
nngraph = {}

-- A node's children are the nodes that feed it.
torch.class('nngraph.Node', 'graph.Node')

function nn.Module:__call__(sources)
   local caller = debug.getinfo(2, 'Sl')
   local label = ('[%s]:%d_'):format(caller.short_src, caller.currentline)
   local node = nngraph.Node{module = self, reverseMap = {}, annotations = {_debugLabel = label}}
   for _, source in ipairs(torch.typename(sources) and {sources} or sources or {}) do
      assert(torch.type(source) == 'nngraph.Node', 'a module can only be fed by nodes')
      node:add(source)
      source.data.reverseMap[node] = true
   end
   return node
end

require 'nngraph.gmodule'

return nngraph
