rocks_trees = {
   { name = "user", root = home .. "/.luarocks" },
   { name = tree, root = root },
}
rocks_provided = provided
rocks_servers = servers
