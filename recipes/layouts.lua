-- For checks that compare the GPU with the CPU on tensors whose elements lie in different orders.

require 'cutorch'

-- Each cuts a 7x9x10 tensor out of a whole one. cutorch merges neighbouring dimensions where it
-- can, which leaves one for the first two, two for the third, and three for the rest.
local layouts = {
   {name = 'contiguous', whole = {7, 9, 10}, cut = function(x) return x end},
   {name = 'strided', whole = {7, 9, 10, 2}, cut = function(x) return x:select(4, 2) end},
   {name = 'narrowed', whole = {7, 9, 12}, cut = function(x) return x:narrow(3, 2, 10) end},
   {name = 'transposed', whole = {10, 9, 7}, cut = function(x) return x:transpose(1, 3) end},
   {name = 'expanded', whole = {7, 1, 10}, cut = function(x) return x:expand(7, 9, 10) end,
    repeats_along = 2},
}

-- Whole numbers that all differ, so that sums are exact and a wrong element shows.
local function numbers(sizes, step)
   local x = torch.FloatTensor((unpack or table.unpack)(sizes))
   local flat = x:view(x:nElement())
   for i = 1, x:nElement() do flat[i] = i * step % 1301 - 650 end
   return x
end

-- `change` writes to its first operand. All of the whole tensor is compared, to see stray writes.
local function change_agrees(name, change, ...)
   local wholes, cpu, gpu, names = {}, {}, {}, {}
   for i, layout in ipairs{...} do
      local whole = numbers(layout.whole, 37 * i)
      wholes[i] = {cpu = whole, gpu = whole:cuda()}
      cpu[i], gpu[i], names[i] = layout.cut(whole), layout.cut(wholes[i].gpu), layout.name
   end
   change(cpu[1], cpu[2], cpu[3])
   change(gpu[1], gpu[2], gpu[3])
   close(wholes[1].gpu:float(), wholes[1].cpu, ('%s(%s)'):format(name, table.concat(names, ', ')))
end

local function pointwise_operations_agree()
   for _, a in ipairs(layouts) do
      -- What a write to a repeated element leaves there is not defined.
      if not a.repeats_along then
         change_agrees('mul', function(x) x:mul(3) end, a)
         for _, b in ipairs(layouts) do
            change_agrees('add', function(x, y) x:add(2, y) end, a, b)
            for _, c in ipairs(layouts) do
               change_agrees('cmul', function(x, y, z) x:cmul(y, z) end, a, b, c)
            end
         end
      end
   end
end

-- Calls `compare` for every dimension of every layout, and of a plane and a row of it.
local function along_each_dimension(compare)
   for _, layout in ipairs(layouts) do
      local whole = numbers(layout.whole, 37)
      local cpu, gpu = layout.cut(whole):clone(), layout.cut(whole:cuda())
      for dropped = 0, 2 do
         if dropped > 0 then cpu, gpu = cpu[2], gpu[2] end
         for dim = 1, cpu:dim() do
            local where = ('(%s, dimension %d of %d)'):format(layout.name, dim, cpu:dim())
            compare(cpu, gpu, dim, where, dim + dropped == layout.repeats_along)
         end
      end
   end
end

local function sums_agree()
   along_each_dimension(function(cpu, gpu, dim, where)
      close(gpu:sum(dim):float(), cpu:sum(dim), 'sum' .. where)
      close(gpu:sum(), cpu:sum(), 'the whole sum' .. where)
   end)
end

-- `rank` calls the method `name`, which returns values and their places.
local function rankings_agree(name, rank)
   if not torch.CudaTensor(1)[name] then skip('this cutorch has no ' .. name) end
   along_each_dimension(function(cpu, gpu, dim, where, has_ties)
      for _, largest in ipairs{false, true} do
         local values, places = rank(gpu, dim, largest)
         local want_values, want_places = rank(cpu, dim, largest)
         close(values:float(), want_values, name .. where)
         if not has_ties then close(places:float(), want_places, 'places of ' .. name .. where) end
      end
   end)
end
