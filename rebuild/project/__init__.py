"""What a folder of scripts requires, and which of them can run."""
