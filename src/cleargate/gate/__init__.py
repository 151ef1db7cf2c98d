"""From draws and a baseline to a verdict. Pure functions, no I/O."""
