"""Programs, files, ELF, locks, folders, resources and text. It knows neither CUDA nor Lua."""
