require 'sys'
xlua = {}

function xlua.progress(done, total)
   io.write(('%d/%d%s'):format(done, total, done == total and '\n' or '\r'))
end

return xlua
