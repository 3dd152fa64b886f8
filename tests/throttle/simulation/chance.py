import math


def poisson(random, mean):
    if mean > 20:
        return max(round(random.gauss(mean, math.sqrt(mean))), 0)
    count, product, limit = 0, random.random(), math.exp(-mean)
    while product > limit:
        count, product = count + 1, product * random.random()
    return count


def scatter(random, count, weights):
    """How many of `count` records land on each partition."""
    counts = [0] * len(weights)
    if count < 10 * len(weights):
        for partition in random.choices(range(len(weights)), weights, k=count):
            counts[partition] += 1
        return counts
    left = sum(weights)
    for partition, weight in enumerate(weights):
        part = min(weight / left, 1)
        drawn = random.gauss(count * part, math.sqrt(count * part * (1 - part)))
        counts[partition] = min(max(round(drawn), 0), count)
        count, left = count - counts[partition], left - weight
    return counts


def at(schedule, now):
    """The value of a constant, or of {from this second on: value}."""
    if not isinstance(schedule, dict):
        return schedule
    return schedule[max(start for start in schedule if start <= now)]
