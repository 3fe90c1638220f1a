-- The interpreter runs this after a program has died of a missing module, and prints what it
-- returns: the same error, with advice in place of the paths that were tried.
-- `prefix`, `rocks` and `unavailable` are set above.
local function quoted(word)
   if word:find('^[%w_./@+-]+$') then return word end
   return "'" .. word:gsub("'", "'\\''") .. "'"
end

local function command(words)
   local is_on_path = (':' .. (os.getenv('PATH') or '') .. ':'):find(':' .. prefix .. '/bin:', 1, true)
   return 'rebuild ' .. words .. (is_on_path and '' or ' --prefix ' .. quoted(prefix))
end

local function advice(module)
   local top = module:match('^[^./]*')
   local own = "if it is the project's own, start from the project's top folder, or run there: "
      .. command('project .')
   if unavailable[top] then return {unavailable[top]} end
   if top == '' then return {own} end
   if top ~= module and package.searchpath(top, package.path) then
      return {top .. ' is there, but has no such part; another version of it may', own}
   end
   local rock = rocks[top] or rocks[top:gsub('^lib', '')] or top:gsub('^lib(...)', '%1'):lower()
   return {'to install its rock, run: ' .. command('add ' .. quoted(rock)), own}
end

local before, module, after = (...):match("^(.-module '([^\n]-)' not found:)(.*)$")
local rest = after:gsub('^No LuaRocks module found for [^\n]*', ''):gsub('\n\tno [^\n]*', '')
local lines = advice(module)
table.insert(lines, ("no field package.preload['%s'], and no file on package.path or package.cpath")
   :format(module))
return before .. '\n\t' .. table.concat(lines, '\n\t') .. rest
