"""What to do with a fit: compare it with others, and choose the next rows to label."""
