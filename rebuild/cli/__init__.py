"""Arguments and rendering. Every command is one call into the library."""
