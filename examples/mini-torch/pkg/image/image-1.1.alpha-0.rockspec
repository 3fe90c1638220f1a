package = "image"
version = "1.1.alpha-0"
source = {url = "git://github.com/torch/image.git"}
description = {summary = "mini-torch stand-in for image, not the real package"}
dependencies = {"torch >= 7.0", "sys >= 1.0", "xlua >= 1.0", "dok"}
build = {
   type = "command",
   build_command = [[
cmake -E make_directory build && cd build && cmake .. \
   -DCMAKE_BUILD_TYPE=Release \
   -DCMAKE_PREFIX_PATH="$(LUA_BINDIR)/.." \
   -DCMAKE_INSTALL_PREFIX="$(PREFIX)" && $(MAKE)
]],
   install_command = "cd build && $(MAKE) install",
}
