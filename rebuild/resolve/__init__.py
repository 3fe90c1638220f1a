"""What is wanted in, a lock out. All choices are made here."""
