"""The live cell: the controller, the tick loop, the measured state and the record."""
