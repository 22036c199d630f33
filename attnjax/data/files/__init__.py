"""What lies in a folder: which files are there, what each is, and how to find one."""
