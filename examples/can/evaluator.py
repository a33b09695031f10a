from math import pi


def evaluate(radius: float, height: float) -> dict:
    """Measure a can. Both lengths are in centimetres."""
    if radius <= 0 or height <= 0:
        raise ValueError("A can has a positive radius and height.")
    volume = pi * radius**2 * height
    constraints = {"holds": volume >= 330, "fits_hand": radius <= 3.3, "fits_shelf": height <= 15}
    return {
        "area": 2 * pi * radius * (radius + height),
        "volume": volume,
        **constraints,
        "feasible": all(constraints.values()),
    }
