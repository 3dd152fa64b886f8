"""Random distributions, and values that change over time."""

import math


def poisson(random, mean):
    if mean > 20:
        return max(round(random.gauss(mean, math.sqrt(mean))), 0)
    count, product, limit = 0, random.random(), math.exp(-mean)
    while product > limit:
        count, product = count + 1, product * random.random()
    return count


def split_by_weight(random, count, weights):
    """How many of `count` records land on each partition."""
    counts = [0] * len(weights)
    if count < 10 * len(weights):
        for partition in random.choices(range(len(weights)), weights, k=count):
            counts[partition] += 1
        return counts
    weight_left = sum(weights)
    for partition, weight in enumerate(weights):
        fraction = min(weight / weight_left, 1)
        drawn = random.gauss(count * fraction, math.sqrt(count * fraction * (1 - fraction)))
        counts[partition] = min(max(round(drawn), 0), count)
        count, weight_left = count - counts[partition], weight_left - weight
    return counts


def value_at(schedule, now):
    """The value of a constant, or of a schedule of {start time: value}."""
    if not isinstance(schedule, dict):
        return schedule
    return schedule[max(start for start in schedule if start <= now)]
