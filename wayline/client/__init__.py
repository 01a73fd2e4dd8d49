"""Clients of the REST API."""

from wayline.client.asynchronous import AsyncClient
from wayline.client.blocking import Client

__all__ = ["AsyncClient", "Client"]
