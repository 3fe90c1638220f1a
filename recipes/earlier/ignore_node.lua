-- Added by rebuild: a node that reaches no output is ignored.
local ignore_unless
do
   local announced = {}

   function ignore_unless(is_in_graph, node, successor)
      if is_in_graph then return end
      -- Or it would be saved and cloned with the graph, weights and all.
      node.data.reverseMap[successor] = nil
      local place = tostring(successor.data.annotations._debugLabel):gsub('%c', '?')
      if announced[place] then return end
      announced[place] = true
      io.stderr:write('nngraph: the node declared on ', place, ' reaches no output, and is ignored.\n')
   end
end
