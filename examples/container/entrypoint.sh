#!/bin/sh
# A container's entry point: mends Torch7 for this host's GPUs, then runs the given command.
# A healthy install is only read. REBUILD_* variables choose the prefix and other settings.
set -e

# Standard output belongs to the command.
rebuild repair >&2
exec "$@"
