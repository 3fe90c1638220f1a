"""One package's build: its private install, its shims and luarocks."""
