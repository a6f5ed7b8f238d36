"""What the entries of the zoo share."""
