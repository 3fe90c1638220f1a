"""Many nodes, through Slurm or SSH."""
