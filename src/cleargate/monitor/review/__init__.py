"""People check a sample of production, and what they find becomes fixtures."""
