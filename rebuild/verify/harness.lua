-- Runs one check, and reports on tagged lines. `check` is the text of the check, set above.

local function report(kind, text)
   io.write('\n::rebuild:: ', kind, ' ', (tostring(text or ''):gsub('%s+', ' ')), '\n')
   io.flush() -- A crash at exit would lose it.
end

local root = os.getenv('REBUILD_ROOT') .. '/'
local ending = {}

-- Ends the check as "not run".
function skip(reason)
   ending.status, ending.reason = 'not-run', reason
   error(ending)
end

-- Ends the check with a result that is not Torch7's. A user's own source may well give that.
function differs(reason)
   ending.status, ending.reason = pinned and 'failed' or 'warning', reason
   error(ending)
end

local function length(value)
   return type(value) == 'table' and not value.size and #value or value:size(1)
end

-- Compares numbers, nested tables or CPU tensors, element by element.
function close(got, want, where)
   where = where or 'the result'
   if type(want) == 'number' then
      -- Written so that NaN fails.
      if not (type(got) == 'number' and math.abs(got - want) <= 1e-4 * (1 + math.abs(want))) then
         error(('%s is %s, not %s'):format(where, tostring(got), want), 0)
      end
   elseif type(got) == 'number' or length(got) ~= length(want) then
      error(where .. ' has the wrong shape', 0)
   else
      for i = 1, length(want) do close(got[i], want[i], where .. '[' .. i .. ']') end
   end
end

-- Opens a library of the install and binds its symbols, without running code that wants a GPU.
function open_library(path)
   if path:sub(1, 1) ~= '/' then path = root .. path end
   local _, message, stage = package.loadlib(path, 'rebuild_has_no_such_symbol')
   if stage ~= 'init' then error(message, 0) end
end

-- Compiles a script of the install, and does not run it.
function compile_script(path)
   local chunk, message = loadfile(root .. path)
   if not chunk then error(message, 0) end
end

local function report_outside(path)
   if path:sub(1, #root) ~= root then report('file', path) end
end

local function report_loaded_files()
   for name in pairs(package.loaded) do
      for template in package.path:gmatch('[^;]+') do
         local path = template:gsub('%?', function() return (tostring(name):gsub('%.', '/')) end)
         local file = io.open(path)
         if file then
            file:close()
            report_outside(path)
            break
         end
      end
   end
   local seen = {}
   for line in io.lines('/proc/self/maps') do
      local path = line:match('/.*')
      if path and not seen[path] then
         seen[path] = true
         report_outside(path)
      end
   end
end

local chunk, message = (loadstring or load)(check, '=check')
local ok, result = false, message
if chunk then ok, result = pcall(chunk) end
if ok then
   for _, item in ipairs(type(result) == 'table' and result or {}) do report('item', item) end
   report_loaded_files()
   report('end', 'passed')
elseif result == ending then
   report('end', ending.status .. ' ' .. tostring(ending.reason))
else
   report('end', 'failed ' .. tostring(result))
end
