local tests, tester = {}, nil

function tests.mm()
   local a = torch.Tensor{{1, 2}, {3, 4}}
   tester:assertTensorEq(torch.mm(a, a), torch.Tensor{{7, 10}, {15, 22}}, 0, 'product')
end

-- Needs LAPACK.
function tests.inverse()
   tester:assertTensorEq(torch.inverse(torch.Tensor{{4}}), torch.Tensor{{0.25}}, 0, 'inverse')
end

function torch.test(patterns)
   tester = torch.Tester()
   tester:add(tests)
   tester:run(patterns)
end
