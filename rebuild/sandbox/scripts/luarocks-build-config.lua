rocks_trees = { { name = tree, root = root } }
external_deps_dirs = prefixes
external_deps_subdirs = { bin = "bin", include = "include", lib = { "lib", "lib64", multiarch } }
-- Or luarocks would load the very luafilesystem that it may be replacing.
fs_use_modules = false
