"""Clients for language models. docs/models.md describes them."""

from duomind_core.models.choice import make_model
from duomind_core.models.exchange import Exchange, ask
from duomind_core.models.pixels import PixelConvention
from duomind_core.models.protocol import Model, Reply, Request

__all__ = ["Exchange", "Model", "PixelConvention", "Reply", "Request", "ask", "make_model"]
