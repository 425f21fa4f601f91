"""What formats 1 and 2 stored, in today's terms. Nothing outside this package knows those formats."""
