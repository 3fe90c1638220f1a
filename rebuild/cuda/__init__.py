"""Architectures, GPUs, toolkits and the code inside binaries. Knows nothing of Torch."""
