"""One file for each command. Each only joins the parts below it."""
