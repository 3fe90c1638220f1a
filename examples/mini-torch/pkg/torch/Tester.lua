local Tester = torch.class('torch.Tester')

function Tester:__init()
   self.tests, self.errors = {}, {}
end

-- Takes a table of named functions, or one function and its name.
function Tester:add(tests, name)
   if type(tests) == 'function' then tests = {[name or 'unknown'] = tests} end
   for key, test in pairs(tests) do self.tests[key] = test end
   return self
end

function Tester:assert(condition, message)
   if condition then return end
   table.insert(self.errors, self._running .. '\n' .. debug.traceback(message or 'it is false'))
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

-- As in Torch7, the verdicts are coloured, and the error at the end gives no reason.
function Tester:run(patterns)
   local names = select(self.tests, patterns)
   for i, name in ipairs(names) do
      local before, heading = #self.errors, ('\27[0;36m%d/%d\27[0m %s '):format(i, #names, name)
      self._running = name
      io.write(heading, '[\27[0;36mWAIT\27[0m]')
      io.flush()
      local ok, message = xpcall(self.tests[name], debug.traceback)
      if not ok then table.insert(self.errors, name .. '\n Function call failed\n' .. tostring(message)) end
      print('\r' .. heading .. (#self.errors == before and '[\27[0;32mPASS' or '[\27[0;31mFAIL') .. '\27[0m]')
   end
   for _, text in ipairs(self.errors) do print(text) end
   assert(#self.errors == 0, 'An error was found while running tests!')
   return 0
end
