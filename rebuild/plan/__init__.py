"""Facts in, a plan out. Nothing here reads a file or starts a program."""
