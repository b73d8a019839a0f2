"""The MuJoCo model of a cell, which the simulator and the renderer share."""
