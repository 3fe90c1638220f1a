"""Which step and which compiler goes next."""
