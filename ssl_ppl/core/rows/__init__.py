"""The rows of a table: `Dataset` holds them on the host, and `Data` on the device."""
