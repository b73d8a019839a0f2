"""The scheduler's problem for OR-Tools CP-SAT, on one worker."""

from collections import defaultdict

from ortools.sat.python import cp_model


class Progress(cp_model.CpSolverSolutionCallback):
    """Each better makespan, with the solver's own clock when it was found."""

    def __init__(self):
        super().__init__()
        self.found = []

    def on_solution_callback(self):
        self.found.append((self.wall_time, self.objective_value))


def build_model(steps):
    """The usual interval model. A job is one stretchable interval on its arm. Durations must be whole numbers."""
    model = cp_model.CpModel()
    durations = [int(step.duration) for step in steps]
    horizon = sum(durations)
    makespan = model.new_int_var(0, horizon, "")
    starts = [model.new_int_var(0, horizon - duration, "") for duration in durations]
    ends = [start + duration for start, duration in zip(starts, durations, strict=True)]
    follower = {step.follows: index for index, step in enumerate(steps)}
    users = defaultdict(list)

    for index, step in enumerate(steps):
        for earlier in step.after if step.follows is None else [*step.after, step.follows]:
            model.add(starts[index] >= ends[earlier])
        for zone in step.zones:
            users["zone", zone].append(model.new_fixed_size_interval_var(starts[index], durations[index], ""))
        if step.follows is None:
            last, work = index, durations[index]
            while last in follower:
                last = follower[last]
                work += durations[last]
            # A pick that nothing else depends on loses nothing by being left until just before its place.
            is_rigid = follower.get(index) == last and not step.zones and not any(index in s.after for s in steps)
            length = work if is_rigid else model.new_int_var(work, horizon, "")
            users["arm", step.arm].append(model.new_interval_var(starts[index], length, ends[last], ""))
            model.add(makespan >= ends[last])

    for intervals in users.values():
        model.add_no_overlap(intervals)
    model.minimize(makespan)
    return model


def solve(model, *, seconds):
    """The solver, for its bound and total time, and the makespans that it found on the way."""
    solver, progress = cp_model.CpSolver(), Progress()
    solver.parameters.num_workers = 1
    solver.parameters.max_time_in_seconds = seconds
    assert solver.solve(model, progress) in (cp_model.OPTIMAL, cp_model.FEASIBLE, cp_model.UNKNOWN)
    return solver, progress.found
