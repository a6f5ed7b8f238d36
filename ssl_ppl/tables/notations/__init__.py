"""Numbers, times and dates, read from the notations in which people write them."""
