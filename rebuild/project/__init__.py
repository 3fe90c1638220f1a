"""What a folder of scripts requires."""
