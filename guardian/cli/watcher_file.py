"""How the commands that take the watcher's file combine it with their own options."""

import logging

import click

from guardian.errors import ConfigError
from guardian.kafka.settings import Settings, with_environment
from guardian.service.config import ClusterConfig, Config

log = logging.getLogger("guardian.watch")

file_option = click.option(
    "-c", "--config", "path", type=click.Path(readable=False), metavar="FILE", help="The watcher's YAML file."
)


def load(path: str | None, kafka: Settings, **given: object) -> Config:
    """`kafka` is from `kafka_options`. Each of `given` that is set replaces the file's key."""
    config = Config.load(path) if path is not None else Config()
    given = {key: value for key, value in given.items() if value}
    if not config.clusters:
        given["kafka"] = with_environment(config.kafka) | kafka
    elif kafka:  # One cluster's login must not be sent to another.
        options = click.get_current_context().params
        if any(options[name] for name in ("bootstrap_servers", "kafka_properties", "command_config")):
            raise ConfigError(
                "-b, -X and -F cannot be used with `clusters:`; each cluster has its own `kafka:`"
            )
        log.warning(
            "Kafka's settings in the environment are ignored: each of `clusters:` has its own `kafka:`"
        )
    return Config.parse(dict(config) | given)


def chosen(config: Config, name: str | None) -> dict[str | None, ClusterConfig]:
    """The cluster that --cluster names, or else all."""
    clusters = config.by_cluster()
    if name is None:
        return clusters
    if name not in clusters:
        known = f"the file's clusters are {', '.join(config.clusters)}"
        raise ConfigError(f"--cluster {name}: {known if config.clusters else 'it needs -c with `clusters:`'}")
    return {name: clusters[name]}
