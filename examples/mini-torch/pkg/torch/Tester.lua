local Tester = torch.class('torch.Tester')

function Tester:__init()
   self.tests = {}
end

-- Takes a table of named functions, or one function and its name.
function Tester:add(tests, name)
   if type(tests) == 'function' then tests = {[name or 'unknown'] = tests} end
   for key, test in pairs(tests) do self.tests[key] = test end
   return self
end

function Tester:assert(condition, message)
   if not condition then error(message or 'the condition is false', 2) end
end

function Tester:assertTensorEq(a, b, tolerance, message)
   -- A NaN makes the gap NaN, which fails the comparison.
   local gap = (a:double() - b:double()):abs():max()
   self:assert(gap <= (tolerance or 0), ('%s: off by %g'):format(message or 'tensors', gap))
end

-- Patterns are not anchored: 'max' also selects 'maxIndices'.
local function select(tests, patterns)
   local chosen, names = {}, {}
   for _, pattern in ipairs(type(patterns) == 'table' and patterns or {patterns or ''}) do
      local found = false
      for name in pairs(tests) do
         if name:match(pattern) then chosen[name], found = true, true end
      end
      assert(found, 'no test matches ' .. pattern)
   end
   for name in pairs(chosen) do table.insert(names, name) end
   table.sort(names)
   return names
end

function Tester:run(patterns)
   local names, failures = select(self.tests, patterns), 0
   for i, name in ipairs(names) do
      local ok, message = pcall(self.tests[name])
      print(('%d/%d %s [%s]'):format(i, #names, name, ok and 'PASS' or 'FAIL'))
      if not ok then
         failures = failures + 1
         print(message)
      end
   end
   assert(failures == 0, ('%d of %d tests failed'):format(failures, #names))
   return 0
end
