local utils = {}

function utils.printf(format, ...)
   io.write(format:format(...))
end

return utils
