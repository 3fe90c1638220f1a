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

local function run_test(start, name)
   local run = torch.Tester.run
   -- Older testers take names rather than patterns, and return from a failure as if all were well.
   torch.Tester.run = function(tester, patterns)
      run(tester, tester.testnames and {name} or patterns)
      assert(#(tester.errors or {}) == 0, 'the test failed')
   end
   start({'^' .. name:gsub('%p', '%%%0') .. '$'})
end
