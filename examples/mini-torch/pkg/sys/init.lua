local sys = require 'libsys'
local started

function sys.tic() started = sys.clock() end
function sys.toc() return sys.clock() - started end

return sys
