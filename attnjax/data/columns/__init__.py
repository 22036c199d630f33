"""What a table's headers and cells mean: labels, clinical inputs and further targets."""
