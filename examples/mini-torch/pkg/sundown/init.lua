-- Stand-in for sundown: every text is one paragraph.
local sundown = {}

function sundown.render(text)
   return '<p>' .. text .. '</p>\n'
end

return sundown
