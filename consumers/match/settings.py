"""The match system's MATCH_* variables, and its policy.

Under pressure it protects joins, then notifications and ranking, then analytics.
"""

from pydantic import PositiveFloat, PositiveInt, SecretStr

from consumers.environment import Environment
from guardian import Priority

JOINS: Priority = "critical"  # first in the API's queue, and never refused for a consumer's lag
INVITATIONS: Priority = "normal"  # refused when notifications or ranking would go stale; see guardian.yaml
NOTIFICATIONS: Priority = "normal"
RANKING: Priority = "normal"
ANALYTICS: Priority = "low"  # last to get a connection, and its lag throttles nothing


class Settings(Environment):
    prefix = "MATCH_"

    database_url: SecretStr
    registry_url: SecretStr
    provider_url: str
    name: str = "match"  # the start of the topic's and the groups' names
    connections: PositiveInt = 20
    outbox_size: PositiveInt = 2000
    # A little under the provider's 50, since calls do not arrive as evenly as they leave.
    provider_rate: PositiveFloat = 48
    limits: bool = True  # turned off only by the benchmark, for comparison


settings = Settings.read()
