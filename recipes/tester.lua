-- For suites that are written with torch.Tester. `start` is the package's own entry point, which
-- takes a list of patterns and never gives its tests away.

local function test_names(start)
   local names = {}
   torch.Tester.run = function(tester)
      for key in pairs(tester.tests) do
         names[#names + 1] = tester.testnames and tester.testnames[key] or key
      end
   end
   start()
   return names
end

-- The tester keeps each failure as the test's name, the message, and a traceback.
local function messages(errors)
   local found = {}
   for i = 1, math.min(#errors, 3) do
      found[i] = errors[i]:gsub('^[^\n]*\n', ''):gsub('stack traceback:.*', '')
         :gsub('^%s*Function call failed', ''):match('^%s*(.-)%s*$')
   end
   if #errors > 3 then found[4] = ('and %d more'):format(#errors - 3) end
   return table.concat(found, '; ')
end

local function run_test(start, name)
   local run = torch.Tester.run
   -- Older testers take names rather than patterns, and return from a failure as if all were well.
   -- Newer ones raise an error that says only that there was one.
   torch.Tester.run = function(tester, patterns)
      local ended, why = pcall(run, tester, tester.testnames and {name} or patterns)
      if #(tester.errors or {}) > 0 then error(messages(tester.errors), 0) end
      if not ended then error(why, 0) end
   end
   start({'^' .. name:gsub('%p', '%%%0') .. '$'})
end
