"""What one handler has done so far. Plain numbers, since they change with every record."""

AGE_BUCKETS = (0.01, 0.05, 0.25, 1.0, 5.0, 15.0, 30.0, 60.0, 300.0, 1800.0, 3600.0, 86400.0)


class Tally:
    def __init__(self) -> None:
        self.handled = 0
        self.failed = 0  # calls, where the others count records
        self.deferred = 0
        self.dead_lettered = 0
        self.expired = 0
        self.lost = 0
        self.pauses = 0
        self.waited = 0.0
        self.worked = 0.0
        self.ages = [0] * (len(AGE_BUCKETS) + 1)
        self.age_sum = 0.0
