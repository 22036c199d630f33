"""The machine: the terminal, files, the cache, processes, devices and memory."""
