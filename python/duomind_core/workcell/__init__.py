"""What a program calls: `Workcell`, `Arm` and `run`, on a cell in this process or in another."""
