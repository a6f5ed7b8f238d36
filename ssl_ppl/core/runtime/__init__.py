"""How the library runs: compilation, precision, threads, devices and memory."""
