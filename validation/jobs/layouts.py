"""Where the bases stand. Each arm shares some of its reach with the next in the list."""

from validation.jobs.site import Site


def facing(rng, nearest=0.98, furthest=1.15):
    distance = rng.uniform(nearest, furthest)
    return [Site(0, 0, 0, 0), Site(distance, rng.uniform(-0.1, 0.1), 0, 180)]


def line(rng, count):
    pitch = rng.uniform(0.7, 0.9)
    return [Site(rng.uniform(-0.05, 0.05), index * pitch, 0, rng.uniform(-10, 10)) for index in range(count)]


def zigzag(rng, count):
    across, along = rng.uniform(0.8, 0.9), rng.uniform(0.55, 0.65)
    return [Site(across * (index % 2), along * index, 0, 180 * (index % 2)) for index in range(count)]


def ring(rng, count):
    """Two arms take neighbouring places of four, as at the corner of a table."""
    radius, step = (rng.uniform(0.6, 0.66), 120) if count == 3 else (rng.uniform(0.68, 0.78), 90)
    return [Site(0, 0, 0, index * step).moved(x=-radius, yaw_deg=rng.uniform(-10, 10)) for index in range(count)]


def layout(rng, count, has_rail):
    if count == 1:
        return [Site(0, 0, 0, 0)]
    # A rail runs sideways, where any other layout has a neighbour.
    if count == 2 and (has_rail or rng.random() < 0.4):
        return facing(rng)
    return rng.choice([line, zigzag, ring])(rng, count)
