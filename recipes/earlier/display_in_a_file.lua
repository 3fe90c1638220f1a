-- Added by rebuild: without Qt, each window of image.display is a PNG file.
local lacks_qt, display_in_a_file
do
   -- Scripts may use the global of this name for a switch of their own.
   local debug = require 'debug'
   local MOST_FILES = 32
   local has_qt, folder, has_failed
   -- The files, each with its number, name and owner. The one that was written last comes last.
   local files = {}
   -- For each window of ours, the call that opened it.
   local opened_by = setmetatable({}, {__mode = 'k'})

   -- Scripts draw on their windows, and close them. That has no effect on the file.
   local Window = {}
   for method in ([[
      arc close closepath curveto fill gbegin gend grestore gsave hide lineto moveto newpath
      rectangle refresh resize setcolor setfont setfontsize setlinewidth show showpage stroke
   ]]):gmatch('%a+') do
      Window[method] = function() end
   end
   function Window.image()
      error('without Qt, a window cannot be read or painted into; use image.save', 2)
   end
   Window.write = Window.image

   local function new_window(call)
      local window = setmetatable({}, {__index = Window})
      window.window, window.painter, window.port = window, window, window
      opened_by[window] = call
      return window
   end

   local function say(text)
      io.stderr:write('image.display: ', (text:gsub('%c+', ' ')), '\n')
   end

   -- It is new and private, so no other user and no other run has a part in it.
   local function new_folder()
      local pipe = assert(io.popen('mktemp -d -t image-display.XXXXXX 2>&1'))
      local answer = pipe:read('*a'):gsub('\n$', '')
      pipe:close()
      if not paths.dirp(answer) then error(answer, 0) end
      say('there is no Qt, so the pictures go to ' .. answer)
      return answer
   end

   local function take_file_of(owner)
      for i, file in ipairs(files) do
         if rawequal(file.owner, owner) then return table.remove(files, i) end
      end
   end

   -- The name has the legend's words, but not its numbers: those change while the name stays.
   local function new_file(legend)
      local number = #files + 1
      if #files == MOST_FILES then
         local oldest = table.remove(files, 1)
         os.remove(folder .. '/' .. oldest.name)
         number = oldest.number
      end
      local name = ('%02d'):format(number)
      for word in legend:gmatch('[A-Za-z][A-Za-z0-9]*') do name = name .. '-' .. word end
      return {number = number, name = name:sub(1, 60) .. '.png'}
   end

   local function write(picture, legend, owner)
      -- Long runs outlive the cleaning of /tmp.
      if not (folder and paths.dirp(folder)) then folder = new_folder() end
      local file = take_file_of(owner) or take_file_of(opened_by[owner]) or new_file(legend)
      file.owner = owner
      table.insert(files, file)
      -- A viewer never sees half a picture.
      local unfinished, path = folder .. '/.unfinished.png', folder .. '/' .. file.name
      image.save(unfinished, picture)
      assert(os.rename(unfinished, path))
      return path
   end

   function lacks_qt()
      if has_qt == nil then has_qt = pcall(require, 'qt') end
      return not has_qt
   end

   -- With no window given, calls from one line with one legend share a file.
   function display_in_a_file(picture, legend, given)
      legend = tostring(legend)
      local caller = debug.getinfo(3, 'Sl') or {short_src = '', currentline = 0}
      local call = caller.short_src .. ':' .. caller.currentline .. ':' .. legend
      local window = given or new_window(call)
      if has_failed then return window end
      -- A training must not end for want of a picture.
      local is_written, result = pcall(write, picture, legend, given or call)
      if not is_written then
         has_failed = true
         say('this run writes no more pictures; TMPDIR says where they go. ' .. tostring(result))
      elseif opened_by[window] then
         window.file = result
      end
      return window
   end
end
