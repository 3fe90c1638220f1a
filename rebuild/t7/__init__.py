"""Reads, converts and writes what `torch.save` wrote. It knows nothing of installs."""
