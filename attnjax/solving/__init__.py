"""`fast` and `best`: a frozen encoder runs once, and least squares does the rest."""
