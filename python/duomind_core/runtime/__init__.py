"""The live cell: the tick loop, its state and its record."""
