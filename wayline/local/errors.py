from wayline.core.errors import WaylineError


class LocalError(WaylineError):
    """The local Kafka or Postgres could not be fetched or started."""
