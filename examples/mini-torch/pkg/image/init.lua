-- Stand-in for image. Loading it does not load libjpeg or libpng, which may be absent.
require 'torch'
require 'sys'
require 'xlua'
require 'dok'
image = {}

function image.vflip(picture)
   assert(picture:dim() == 2, 'mini-torch flips only 2-D pictures')
   local flipped, height = picture:clone(), picture:size(1)
   for row = 1, height do flipped[row]:copy(picture[height + 1 - row]) end
   return flipped
end

-- A list of pictures is laid out from top to bottom. The result lies between 0 and 1.
function image.toDisplayTensor(options)
   local rows = {}
   for _, picture in ipairs(torch.isTensor(options.input) and {options.input} or options.input) do
      assert(picture:dim() == 2, 'mini-torch shows only 2-D pictures')
      for _, row in ipairs(picture:totable()) do table.insert(rows, row) end
   end
   local all = torch.Tensor(rows)
   local low, high = options.min or all:min(), options.max or all:max()
   return all:add(-low):mul(high > low and 1 / (high - low) or 1)
end

function image.save(file, picture)
   assert(file:match('%.png$'), 'mini-torch writes only PNG')
   local bytes = {}
   picture:clone():apply(function(value)
      table.insert(bytes, string.char(math.floor(255 * math.max(0, math.min(1, value)))))
   end)
   require('libpng').save(file, picture:size(2), picture:size(1), table.concat(bytes))
end

function image.display(...)
   local _, input, _, min, max, legend, w, _, _, scaleeach, _, _, padding, symm, nrow, saturate =
      dok.unpack({...}, 'image.display', '', {arg = 'image', req = true}, {arg = 'zoom'},
                 {arg = 'min'}, {arg = 'max'}, {arg = 'legend', default = 'image.display'},
                 {arg = 'win'}, {arg = 'x'}, {arg = 'y'}, {arg = 'scaleeach'}, {arg = 'gui'},
                 {arg = 'offscreen'}, {arg = 'padding'}, {arg = 'symmetric'}, {arg = 'nrow'},
                 {arg = 'saturate'})
   -- dependencies
   require 'qt'
   return w or 'a window of Qt'
end

return image
