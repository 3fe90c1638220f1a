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

return image
